//! Two runtimes on one back end, with a worker, a person, the queues and the sweeper around them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::memory::Memory;
use super::outside::{Outside, result};
use crate::journal::Journal;
use crate::*;

const MINUTE: Millis = 60_000;

/// The chances that a message is lost, repeated or held up, and that a port call fails.
#[derive(Clone, Copy, Default)]
pub struct Weather {
    pub loses: f64,
    pub repeats: f64,
    pub delays: f64,
    pub faults: f64,
}

pub struct World {
    pub memory: Arc<Memory>,
    pub outside: Arc<Outside>,
    pub runtimes: [Runtime; 2],
    pub weather: Weather,
    /// Whether a worker polls the queue `work`, and a person answers what is asked.
    pub is_staffed: bool,
    next_sweep: Millis,
}

impl World {
    pub async fn new(seed: u64, definitions: &[Value]) -> Self {
        let (memory, outside) = (Arc::new(Memory::default()), Arc::new(Outside::default()));
        memory.state().now = 1_800_000_000_000;
        memory.state().rng = fastrand::Rng::with_seed(seed);
        let runtimes = [(); 2].map(|()| {
            let mut runtime = Runtime::new(
                memory.backend(),
                outside.clone(),
                outside.clone(),
                Settings::default(),
            );
            let memory = memory.clone();
            runtime.clock = Box::new(move || memory.state().now);
            runtime
        });
        runtimes[0].register(definitions, false).await.unwrap();
        Self {
            memory,
            outside,
            runtimes,
            weather: Weather::default(),
            is_staffed: true,
            next_sweep: 0,
        }
    }

    pub fn now(&self) -> Millis {
        self.memory.state().now
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtimes[self.memory.state().rng.usize(..2)]
    }

    fn happens(&self, chance: f64) -> bool {
        self.memory.state().rng.f64() < chance
    }

    /// Keyed, so that a seed gives the same ids each time.
    pub async fn start(&self, name: &str, key: &str) -> RunId {
        let request = StartRequest::read(json!({ "name": name, "idempotencyKey": key })).unwrap();
        self.runtime().start(&request).await.unwrap()
    }

    /// The run as a new process would load it.
    pub async fn run(&self, id: RunId) -> Run {
        let rate = std::mem::take(&mut self.memory.state().fault_rate);
        let mut journal = Journal::new(id);
        journal.catch_up(&*self.memory).await.unwrap();
        self.memory.state().fault_rate = rate;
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

    /// Plays until nothing is left to happen, which it says, or the time is up.
    pub async fn play(&mut self, longest: Millis) -> bool {
        let end = self.now() + longest;
        self.memory.state().fault_rate = self.weather.faults;
        let mut is_quiet = false;
        while !is_quiet && self.now() < end {
            if self.now() >= self.next_sweep {
                self.next_sweep = self.now() + MINUTE;
                drop(self.runtime().sweep().await);
            }
            let due = self.take_due();
            let is_idle = due.is_empty();
            let deliveries = join_all(due.into_iter().map(|message| self.deliver(message)));
            let (_, has_worked) = tokio::join!(deliveries, self.work());
            if is_idle && !has_worked && !self.answer_questions().await {
                is_quiet = !self.skip_ahead(end);
            }
        }
        self.memory.state().fault_rate = 0.0;
        is_quiet
    }

    /// Moves the clock to the next thing that is due. False if nothing ever is.
    fn skip_ahead(&mut self, end: Millis) -> bool {
        let state = &mut *self.memory.state();
        let sweep = state.wake.values().map(|&(_, at)| at.max(self.next_sweep));
        let offers = state.board.keys().filter(|_| self.is_staffed).map(|_| state.now + 5000);
        let next = state.sent.iter().map(|&(at, _)| at).chain(sweep).chain(offers).min();
        state.now = next.map_or(state.now, |next| next.clamp(state.now, end));
        next.is_some()
    }

    /// A few of the messages that are due, in any order.
    fn take_due(&self) -> Vec<Message> {
        let state = &mut *self.memory.state();
        state.rng.shuffle(&mut state.sent);
        let (now, most) = (state.now, state.rng.usize(1..5));
        state
            .sent
            .extract_if(.., |(at, _)| *at <= now)
            .take(most)
            .map(|(_, message)| message)
            .collect()
    }

    fn requeue(&self, message: &Message) {
        let state = &mut *self.memory.state();
        state.sent.push((state.now + state.rng.u64(..20_000), message.clone()));
    }

    async fn deliver(&self, message: Message) {
        if self.happens(self.weather.delays) {
            return self.requeue(&message);
        }
        if self.happens(self.weather.repeats) {
            self.requeue(&message);
        }
        if self.happens(self.weather.loses) {
            return;
        }
        // A failed delivery is not repeated, which leaves all recovery to the sweeper.
        let handled = match message {
            Message::Signal { run, signal } => self.runtime().orchestrate(run, vec![signal]).await,
            Message::Dispatch(dispatch) => {
                self.runtime().execute(dispatch, Duration::from_secs(900)).await
            }
        };
        assert!(matches!(handled, Ok(()) | Err(Error::Unavailable(_))), "{handled:?}");
    }

    async fn work(&self) -> bool {
        if !self.is_staffed {
            return false;
        }
        let poll = Poll {
            task_name: "work".into(),
            domain: None,
            worker: None,
            most: 2,
            patience: Duration::ZERO,
        };
        let tasks = self.runtime().poll(&poll).await.unwrap_or_default();
        for task in &tasks {
            let update = match result(&task.input_data, task.retry_count.into()) {
                Some(output) => Update::new(TaskStatus::Completed, output),
                None => Update::new(TaskStatus::FailedWithTerminalError, json!({})),
            };
            let id = task.task_id.parse().unwrap();
            while self.runtime().update_task(id, update.clone(), Vec::new()).await.is_err() {}
        }
        !tasks.is_empty()
    }

    async fn answer_questions(&self) -> bool {
        let (mut has_answered, ids) =
            (false, self.memory.state().logs.keys().copied().collect::<Vec<_>>());
        for id in ids.into_iter().filter(|_| self.is_staffed) {
            let asked =
                |run: &Run, _: &Plan| run.asking().next().map(|(task, _)| run.task_id(task));
            match self.runtime().find(id, asked).await.map(Option::flatten) {
                Ok(None) => continue,
                Ok(Some(task)) => {
                    drop(self.runtime().reply(id, &task.to_string(), json!({ "n": 7 }), None).await)
                }
                Err(_) => {}
            }
            has_answered = true;
        }
        has_answered
    }
}
