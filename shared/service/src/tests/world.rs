//! Three processes on one back end, or one alone, with queues, a sweeper, workers and a person.
//!
//! Each job is a task on one thread, so handlers interleave at port calls, in an order that the
//! seed alone decides.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use convoke_runtime::base::encode;
use convoke_runtime::runs::Journal;
use convoke_runtime::stores::Entry;
use convoke_runtime::{Error, Millis, Namespace, Plan, Run, RunId, Settings, Signal, TaskId};
use serde_json::Value;
use tokio::task::{Id, JoinError, JoinSet};

use super::jobs::{Job, keyed_start};
use super::memory::Memory;
use super::process::Process;
use super::state::{HANDLER, Handler, PROCESSES, State};
use super::weather::Weather;
use crate::Session;

const MINUTE: Millis = 60_000;
/// Longer than any run of the simulator needs.
pub const PATIENCE: Millis = 120 * 24 * 60 * MINUTE;
/// A world that needs more handlers than this is going round in circles.
const MOST_HANDLERS: usize = 100_000;

type Ending = Result<(Id, Result<(), Error>), JoinError>;

pub struct World {
    pub memory: Arc<Memory>,
    pub processes: [Arc<Process>; PROCESSES],
    /// It applies from the next `play`.
    pub weather: Weather,
    /// Whether workers poll every queue, and a person answers what is asked.
    pub is_staffed: bool,
    settings: Settings,
    /// Each with the hashes of its definition and release.
    plans: Vec<(String, String, Arc<Plan>)>,
    tasks: JoinSet<Result<(), Error>>,
    running: HashMap<Id, (Handler, Job)>,
    handlers: usize,
    /// The questions that the person has in hand.
    in_hand: BTreeSet<TaskId>,
    next_sweep: Millis,
}

impl World {
    pub async fn new(seed: u64, definitions: &[Value]) -> Self {
        let world = Self::empty(seed, Weather::default());
        world.processes[0].session.definitions().register(definitions, false).await.unwrap();
        world
    }

    pub fn empty(seed: u64, weather: Weather) -> Self {
        let (memory, settings) = (Arc::new(Memory::default()), Settings::default());
        memory.state().rng = fastrand::Rng::with_seed(seed);
        // The handlers' own jitter.
        fastrand::seed(seed);
        Self {
            processes: [(); PROCESSES].map(|()| Process::boot(&memory, &settings, weather.skew)),
            memory,
            weather,
            is_staffed: true,
            settings,
            plans: Vec::new(),
            tasks: JoinSet::new(),
            running: HashMap::new(),
            handlers: 0,
            in_hand: BTreeSet::new(),
            next_sweep: 0,
        }
    }

    /// Starts the processes again with other settings.
    pub fn configure(&mut self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.settings);
        self.memory.state().audit.retention = self.settings.retention;
        self.memory.state().audit.room.most_calls = Some(self.settings.most_calls);
        self.processes = [(); PROCESSES]
            .map(|()| Process::boot(&self.memory, &self.settings, self.weather.skew));
    }

    /// Registers without the checks, and compiles each plan once for all processes. Those two
    /// would take half of a seed's time.
    pub async fn install(&mut self, definitions: &[Value]) {
        let (catalog, mut entries) = (self.processes[0].runtime.catalog(), Vec::new());
        for definition in definitions {
            let hash = catalog.store(encode(definition).unwrap()).await.unwrap();
            let has_undo =
                definition["flow"].as_str().is_some_and(|text| text.contains("\"undo\""));
            let entry = Entry {
                hash,
                created: 0,
                updated: 0,
                is_served: false,
                has_undo,
                is_tool: false,
                has_stream: definition["flow"]
                    .as_str()
                    .is_some_and(|text| text.contains("\"stream\"")),
            };
            entries.push((definition["name"].as_str().unwrap().to_owned(), [(1, entry)].into()));
        }
        let amended = catalog.amend(self.processes[0].session.caller(), |release| {
            release.workflows.extend(entries.clone());
            Ok(())
        });
        amended.await.unwrap();
        let release = catalog.current_release(&Namespace::default()).await.unwrap();
        for Entry { hash, .. } in release.workflows.values().flat_map(BTreeMap::values) {
            let plan = catalog.plan(hash, &release.hash).await.unwrap();
            self.plans.push((hash.clone(), release.hash.clone(), plan));
        }
        (1..PROCESSES).for_each(|process| self.lend_plans(process));
    }

    /// Now and then a process is left to load its own.
    fn lend_plans(&self, process: usize) {
        if self.memory.state().rng.u8(..16) > 0 {
            for (definition, release, plan) in &self.plans {
                self.processes[process].runtime.catalog().remember(
                    definition,
                    release,
                    plan.clone(),
                );
            }
        }
    }

    pub fn now(&self) -> Millis {
        self.memory.state().now()
    }

    pub fn session(&self) -> &Session {
        &self.process().session
    }

    /// Any of them.
    pub fn process(&self) -> &Process {
        &self.processes[self.memory.state().rng.usize(..PROCESSES)]
    }

    pub async fn start(&self, name: &str, key: &str) -> RunId {
        self.session().starts().start(&keyed_start(name, key)).await.unwrap()
    }

    /// The run as a new process would load it.
    pub async fn run(&self, id: RunId) -> Run {
        let mut journal = Journal::new(id);
        self.memory
            .state()
            .logs
            .get(&id)
            .into_iter()
            .flatten()
            .for_each(|body| journal.fold(body).unwrap());
        journal.run
    }

    pub async fn runs(&self) -> Vec<Run> {
        let ids: Vec<RunId> = self.memory.state().logs.keys().copied().collect();
        let mut runs = Vec::new();
        for id in ids {
            runs.extend(Some(self.run(id).await).filter(Run::is_started));
        }
        runs
    }

    /// Lets time pass, and begins no job.
    pub async fn idle(&self, span: Millis) {
        tokio::time::sleep(Duration::from_millis(span)).await;
    }

    /// Plays until nothing is left to happen, which it says, or the time is up.
    pub async fn play(&mut self, longest: Millis) -> bool {
        self.play_until(longest, |_| false).await
    }

    /// Plays to the end, and checks all that must then hold.
    pub async fn finish(&mut self) {
        let has_rested = self.play(PATIENCE).await;
        let state = &mut *self.memory.state();
        state.audit.conclude(has_rested, &state.index);
        state.audit.check_totals(&state.totals);
        state.audit.check_erased(&state.logs, &state.index);
        state.audit.assert_sound();
    }

    /// As `play`, but it stops as soon as `is_time` holds, with handlers under way.
    pub async fn play_until(&mut self, longest: Millis, is_time: impl Fn(&State) -> bool) -> bool {
        let (memory, end) = (self.memory.clone(), self.now() + longest);
        memory.state().weather = self.weather;
        loop {
            self.revive();
            let (now, next) = {
                let state = &mut *memory.state();
                state.audit.assert_sound();
                if state.now() >= end || is_time(state) {
                    return false;
                }
                (state.now(), self.begin_due_jobs(state))
            };
            if next.is_none() && self.tasks.is_empty() {
                return true;
            }
            assert!(self.handlers < MOST_HANDLERS, "every run ends: the work never stops");
            let wait = Duration::from_millis(next.unwrap_or(end).clamp(now, end) - now);
            let mut is_waiting = false;
            let stirred = std::future::poll_fn(|cx| {
                let mut state = memory.state();
                if std::mem::replace(&mut is_waiting, true) && state.waker.is_none() {
                    return Poll::Ready(());
                }
                state.waker = Some(cx.waker().clone());
                Poll::Pending
            });
            tokio::select! {
                biased;
                Some(ending) = self.tasks.join_next_with_id() => self.follow_up(ending),
                () = stirred => {}
                () = tokio::time::sleep(wait) => {}
            }
        }
    }

    /// A process that crashed comes back with empty caches and another clock.
    fn revive(&mut self) {
        let crashed = std::mem::take(&mut self.memory.state().has_crashed);
        for process in (0..PROCESSES).filter(|&process| crashed[process]) {
            self.processes[process] =
                Process::boot(&self.memory, &self.settings, self.weather.skew);
            self.lend_plans(process);
        }
    }

    /// Gives the time at which the next is due.
    fn begin_due_jobs(&mut self, state: &mut State) -> Option<Millis> {
        let now = state.now();
        let timetable = [self.plan_sweep(state, now), self.plan_staff(state, now)];
        let mut due = Vec::<Job>::new();
        while let Some(entry) = state.agenda.first_entry().filter(|entry| entry.key().0 <= now) {
            let job = entry.remove();
            // A run's signals mostly come in one batch, and otherwise race.
            let is_batch = |it: &&mut Job| matches!((&**it, &job), (Job::Signals(a, _), Job::Signals(b, _)) if a == b);
            match (due.iter_mut().find(is_batch), job) {
                (Some(Job::Signals(_, batch)), Job::Signals(_, more)) if state.rng.u8(..4) > 0 => {
                    batch.extend(more)
                }
                (_, job) => due.push(job),
            }
        }
        state.rng.shuffle(&mut due);
        due.into_iter().for_each(|job| self.begin(state, job));
        let planned = state.agenda.first_key_value().map(|(&(at, _), _)| at);
        timetable.into_iter().flatten().chain(planned).min()
    }

    /// Sweeps that would find nothing are left out.
    fn plan_sweep(&mut self, state: &mut State, now: Millis) -> Option<Millis> {
        let first = state.wake.values().map(|&(_, at)| at).min()?;
        if first.max(self.next_sweep) <= now {
            self.next_sweep = now + MINUTE;
            state.plan(0, Job::Sweep);
        }
        Some(first.max(self.next_sweep))
    }

    fn plan_staff(&mut self, state: &mut State, now: Millis) -> Option<Millis> {
        if !self.is_staffed {
            return None;
        }
        let asked: Vec<_> = state.audit.questions.difference(&self.in_hand).copied().collect();
        for task in asked {
            self.in_hand.insert(task);
            let takes = state.think();
            state.plan(takes, Job::Answer(task));
        }
        state.board.first_key_value()?;
        let (at, pause) = state.next_poll;
        if at <= now {
            state.next_poll = (now + pause, (pause * 4).min(MINUTE));
            let queues: BTreeSet<_> = state.board.keys().map(|it| it.queue.clone()).collect();
            for queue in queues {
                if state.rng.u8(..4) == 0 {
                    state.plan(0, Job::Poll(queue.clone()));
                }
                state.plan(0, Job::Poll(queue));
            }
        }
        Some(state.next_poll.0)
    }

    fn begin(&mut self, state: &mut State, job: Job) {
        let dispatch = if let Job::Dispatch(dispatch) = job { Some(dispatch) } else { None };
        let processes = if state.weather.has_one_writer { 1 } else { PROCESSES };
        let (number, process) = (state.next_number(), state.rng.usize(..processes));
        let handler = Handler { number, process, dispatch, began: state.now() };
        state.note(|| format!("p{process} #{number} begins {job:?}"));
        state.audit.job_began(handler, &job);
        let (host, memory, copy) =
            (self.processes[process].clone(), self.memory.clone(), job.clone());
        let work = async move { copy.run(&host, &memory).await };
        let task = self.tasks.spawn(HANDLER.scope(handler, Box::pin(work)));
        self.running.insert(task.id(), (handler, job));
        state.alive.insert(number, (process, task));
        self.handlers += 1;
    }

    /// Does what a queue or a client would once a handler has ended.
    fn follow_up(&mut self, ending: Ending) {
        let has_crashed = ending.is_err();
        let (id, result) = match ending {
            Ok(returned) => returned,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(error) => (error.id(), Err(Error::Unavailable("the process crashed".into()))),
        };
        let (handler, job) = self.running.remove(&id).unwrap();
        let state = &mut *self.memory.state();
        state.alive.remove(&handler.number);
        if let Err(error) = &result {
            state.note(|| format!("#{} ends: {error}", handler.number));
        }
        state.audit.ended(handler, result.is_ok());
        if let Some(run) = job.subject() {
            let runs = self.processes[handler.process].runtime.runs(&Namespace::default());
            runs.cached(run, |live| state.audit.cached(live));
        }
        if let Job::Answer(task) = job {
            self.in_hand.remove(&task);
        }
        let pause = state.rng.u64(100..10_000);
        match (result, job) {
            (Ok(()), _) => {}
            (Err(_), job)
                if has_crashed && state.weather.has_one_writer && job.dies_with_its_process() => {}
            (Err(Error::Unavailable(_)), job) => match job {
                Job::Signals(run, mut signals) => {
                    signals.extend((!signals.contains(&Signal::Resend)).then_some(Signal::Resend));
                    state.carry(pause, Job::Signals(run, signals));
                }
                Job::Dispatch(_) => state.carry(pause, job),
                Job::Report(..) | Job::Start(_) | Job::Say(_) | Job::Fork { .. } | Job::Recover => {
                    state.plan(pause, job)
                }
                Job::Sweep | Job::Poll(_) | Job::Answer(_) | Job::Control(..) => {}
            },
            (
                Err(error),
                Job::Report(..) | Job::Answer(_) | Job::Control(..) | Job::Fork { .. },
            ) if error.is_refusal() => {}
            (Err(error), job) => state.audit.handler_failed(&job, &error),
        }
    }
}
