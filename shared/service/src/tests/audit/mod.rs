//! The invariants, checked as each port call takes effect, against a replay of every log.

mod calls;
mod commits;
mod entries;
mod family;
mod forks;
mod one_writer;
mod removals;
mod room;
mod steps;
mod stops;

use std::collections::{BTreeMap, BTreeSet};

use convoke_engine::Hold;
use convoke_runtime::ports::Summary;
use convoke_runtime::runs::{GRACE, Journal};
use convoke_runtime::{CallNo, Error, Millis, Run, RunId, RunStatus, Task, TaskId};

pub use self::steps::AT_ONCE;
use super::jobs::Job;
use super::state::Handler;
use super::weather::Weather;

const ENDS: &str = "every run ends";
const WAKES: &str = "no run is forgotten";
const REPLAYS: &str = "replay equals the live state";

/// Notes that `$rule` is broken, unless the condition holds.
macro_rules! require {
    ($audit:expr, $rule:expr, $holds:expr, $($why:tt)*) => {
        if !$holds && $audit.breach.is_none() {
            $audit.breach = Some(format!("{}: {}", $rule, format!($($why)*)));
        }
    };
}
use require;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Situation {
    OneWriterCommitsForWideFork,
    ManyWritersQueueForWideFork,
    RestartResumesRun,
    ForkKeepsPaidStep,
    ForkIsAskedForAgain,
    UserRemovesRun,
    RetentionRemovesChild,
    CallIsDueUnderStoppedRun,
    CallWaitsForItsShare,
    RaisedBudgetIsUsed,
    FanOutIsFull,
    UndoFollowsUndo,
    LateSuccessIsUndone,
}

impl Situation {
    pub const ALL: [Self; 13] = [
        Self::OneWriterCommitsForWideFork,
        Self::ManyWritersQueueForWideFork,
        Self::RestartResumesRun,
        Self::ForkKeepsPaidStep,
        Self::ForkIsAskedForAgain,
        Self::UserRemovesRun,
        Self::RetentionRemovesChild,
        Self::CallIsDueUnderStoppedRun,
        Self::CallWaitsForItsShare,
        Self::RaisedBudgetIsUsed,
        Self::FanOutIsFull,
        Self::UndoFollowsUndo,
        Self::LateSuccessIsUndone,
    ];
}

/// A run as its log alone tells it.
struct Replica {
    journal: Journal,
    /// After each commit.
    statuses: Vec<RunStatus>,
    last_call: Option<CallNo>,
    /// The last commit after which it was undoing its steps.
    last_undoing: Option<usize>,
}

#[derive(Default)]
pub struct Audit {
    pub commits: usize,
    /// The tasks that wait for a person.
    pub questions: BTreeSet<TaskId>,
    /// The situations that have come about. A rule for one that never does checks nothing.
    pub met: BTreeSet<Situation>,
    pub retention: Option<Millis>,
    pub room: room::Room,
    /// By number, the job of each handler that is under way.
    jobs: BTreeMap<u64, (Handler, Job)>,
    forks: forks::Forks,
    recoveries: one_writer::Recoveries,
    replicas: BTreeMap<RunId, Replica>,
    calls: calls::Calls,
    entries: entries::Entries,
    steps: steps::Steps,
    stops: stops::Stops,
    /// Each task that a worker was given, with its count of polls.
    handouts: BTreeSet<(TaskId, u32)>,
    /// The runs that a user asked to go on after their end.
    reopened: BTreeSet<RunId>,
    /// The first rule that was broken.
    breach: Option<String>,
}

impl Audit {
    pub fn assert_sound(&self) {
        if let Some(breach) = &self.breach {
            panic!("{breach}");
        }
    }

    /// Those that have started and have not been removed.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.replicas.values().filter(|it| it.journal.exists()).map(|it| &it.journal.run)
    }

    fn run(&self, id: RunId) -> Option<&Run> {
        self.replicas.get(&id).filter(|it| it.journal.exists()).map(|it| &it.journal.run)
    }

    /// It outlasts its run's removal.
    pub fn task(&self, id: TaskId) -> Option<&Task> {
        self.replicas.get(&id.run)?.journal.run.tasks.get(id.task)
    }

    pub fn attempt(&self, id: TaskId) -> u64 {
        self.task(id).map_or(0, |task| task.retry_count.into())
    }

    pub fn asks_for_input(&self, id: TaskId) -> bool {
        self.task(id).is_some_and(|task| task.hold == Hold::Person)
    }

    /// Of the handler that is making this port call.
    fn job(&self) -> Option<&Job> {
        self.jobs.get(&Handler::current()?.number).map(|(_, job)| job)
    }

    pub fn job_began(&mut self, handler: Handler, job: &Job) {
        self.jobs.insert(handler.number, (handler, job.clone()));
        self.began(handler);
        self.note_stop(handler);
        self.forks.job_began(job);
        if let Job::Recover = job {
            self.recovery_began(handler);
        }
    }

    pub fn appended(&mut self, id: RunId, body: &[u8], now: Millis, weather: &Weather) {
        let existed = self.run(id).is_some();
        let was_stopped = self.run(id).is_some_and(Run::was_stopped);
        let deferred = self.run(id).map(room::deferred_tasks).unwrap_or_default();
        let new = || Replica {
            journal: Journal::new(id),
            statuses: Vec::new(),
            last_call: None,
            last_undoing: None,
        };
        let replica = self.replicas.entry(id).or_insert_with(new);
        let (was_started, ended) = (replica.journal.run.is_started(), replica.journal.run.ended);
        let tasks = replica.journal.run.tasks.len();
        // A test may store what cannot be read. A handler may not.
        let folded = replica.journal.fold(body);
        require!(self, REPLAYS, folded.is_ok() || Handler::current().is_none(), "{folded:?}");
        let run = &replica.journal.run;
        let is_by_user = Handler::current().is_none_or(|handler| handler.dispatch.is_none());
        // A rerun can end within its commit, at the same time as before.
        if is_by_user && ended.is_some() && (run.ended != ended || run.tasks.len() > tasks) {
            self.reopened.insert(id);
        }
        if run.is_undoing() {
            replica.last_undoing = Some(replica.statuses.len());
        }
        replica.statuses.push(run.status);
        replica.last_call = replica.last_call.max(run.calls.keys().next_back().copied());
        let asking =
            run.open_tasks().filter(|(_, it)| matches!(it.hold, Hold::Person | Hold::Approval(_)));
        self.questions.retain(|task| task.run != id);
        self.questions.extend(asking.map(|(task, _)| run.task_id(task)));
        self.commits += 1;
        if !was_started {
            self.check_siblings(id);
        }
        if was_stopped {
            self.check_reopening(id);
        }
        self.check_waits(id, &deferred);
        self.check_concurrency(id);
        self.check_undos(id, tasks);
        self.check_orphans(id);
        self.check_forks(id, was_started);
        self.note_commit(id, weather);
        if existed && self.run(id).is_none() {
            self.check_removal(id, now + weather.skew);
        }
        self.check_entries(id);
    }

    /// `now` is the latest that any process's clock shows.
    pub fn wake_is(&mut self, id: RunId, wake: Option<Millis>, now: Millis) {
        let Some(run) = self.run(id) else { return };
        let due = if run.is_busy() { Some(now) } else { run.next_deadline() };
        let Some(due) = due else { return };
        let is_in_time = wake.is_some_and(|at| at <= due.max(now) + GRACE);
        require!(self, WAKES, is_in_time, "run {id} has work due at {due}, and wakes at {wake:?}");
    }

    /// What a process holds of a run between handlers.
    pub fn cached(&mut self, live: &Journal) {
        let (id, seq) = (live.run.id, live.seq);
        let replayed = self.replicas.get(&id).map(|replica| &replica.journal);
        let stored = replayed.map_or(0, |journal| journal.seq);
        require!(self, REPLAYS, seq <= stored, "run {id} has {stored} commits, and a cache {seq}");
        if let Some(replayed) = replayed.filter(|it| it.seq == seq && !it.is_removed) {
            let (live, replayed) = (&live.run, &replayed.run);
            require!(self, REPLAYS, live == replayed, "\nlive   {live:?}\nreplay {replayed:?}");
        }
    }

    pub fn ended(&mut self, handler: Handler, has_succeeded: bool) {
        self.calls.forbidden.remove(&handler.number);
        self.jobs.remove(&handler.number);
        self.stops.0.remove(&handler.number);
        self.recovery_ended(handler, has_succeeded);
        if has_succeeded {
            self.check_late_entries(handler);
        }
    }

    pub fn handler_failed(&mut self, job: &Job, error: &Error) {
        require!(self, ENDS, false, "{job:?} failed for good: {error}");
    }

    /// What must hold once nothing more happens.
    pub fn conclude(&mut self, has_rested: bool, index: &BTreeMap<RunId, Summary>) {
        let describe = |run: &Run| {
            let open = run.open_tasks().map(|(number, task)| (number, task.hold));
            format!("run {} is {:?} with {:?}", run.id, run.status, open.collect::<Vec<_>>())
        };
        let open = self.runs().find(|run| !run.is_over() || run.is_busy()).map(describe);
        require!(self, ENDS, open.is_none(), "{}", open.unwrap_or_default());
        require!(self, ENDS, has_rested, "the runs ended, and the work did not");
        let listed = |run: &Run| index.get(&run.id).map(|summary| summary.status);
        let stale = self.runs().find(|run| listed(run) != Some(run.status)).map(|run| run.id);
        require!(self, REPLAYS, stale.is_none(), "the index is wrong about {stale:?}");
        self.check_remote_tasks();
        self.check_all_undone();
        self.check_balances();
        self.replicas
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.check_entries(id));
    }
}
