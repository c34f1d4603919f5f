//! Queues in memory, and the delivery of their messages. The log can rebuild all that they hold.

use std::collections::BTreeMap;
use std::collections::hash_map::{Entry, HashMap};
use std::mem;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use convoke_runtime::ports::{Envelope, PortResult, Queues};
use convoke_runtime::{Dispatch, Message, RunId, Signal};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::line::Line;

/// The limit on running calls that are younger than `SLOW_AFTER`. Quick calls gain nothing from
/// more concurrency, and each takes a connection.
pub(crate) const MOST_NEW_CALLS: usize = 64;
const SLOW_AFTER: Duration = Duration::from_millis(20);
const MOST_RUNS: usize = 256;
const MOST_SIGNALS_IN_A_BATCH: usize = 1000;
const TIME_FOR_A_CALL: Duration = Duration::from_secs(15 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// After the last retry, the work is left to the sweeper.
pub(crate) const RETRIES: usize = 3;
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_factor(4.0)
    .with_max_times(RETRIES);

pub(crate) type Handled<T = ()> = Result<T, String>;

/// The runtime, as the queues see it.
#[async_trait]
pub(crate) trait Handlers: Send + Sync {
    async fn orchestrate(&self, run: RunId, signals: Vec<Signal>) -> Handled;
    async fn execute(&self, dispatch: Dispatch, time_left: Duration) -> Handled<Vec<Dispatch>>;
    async fn sweep(&self) -> Handled;
    async fn recover(&self) -> Handled;
}

pub(crate) struct Outbox(mpsc::UnboundedSender<Vec<Envelope>>);
pub(crate) struct Inbox(mpsc::UnboundedReceiver<Vec<Envelope>>);

pub(crate) fn channel() -> (Outbox, Inbox) {
    let (sender, receiver) = mpsc::unbounded_channel();
    (Outbox(sender), Inbox(receiver))
}

#[async_trait]
impl Queues for Outbox {
    async fn send(&self, envelopes: Vec<Envelope>) -> PortResult<()> {
        // This fails only once delivery has stopped. The next start rebuilds them from the log.
        let _ = self.0.send(envelopes);
        Ok(())
    }
}

impl Inbox {
    /// Never ends. Dropping it stops all the work. It executes up to `most_calls` dispatches at once.
    pub async fn deliver(self, handlers: Arc<dyn Handlers>, most_calls: usize) {
        let mut tasks = JoinSet::new();
        tasks.spawn(recover_and_sweep(handlers.clone()));
        // Spawned, so that it runs beside the handlers even if the caller is the main thread.
        tasks.spawn(Router::new(handlers, most_calls).run(self));
        std::future::pending().await
    }
}

async fn recover_and_sweep(handlers: Arc<dyn Handlers>) {
    while let Err(error) = with_retries(|_| handlers.recover()).await {
        tracing::error!(error, "cannot resume the open runs; trying again");
    }
    loop {
        sleep(SWEEP_EVERY).await;
        if let Err(error) = with_retries(|_| handlers.sweep()).await {
            tracing::error!(error, "a sweep failed");
        }
    }
}

/// What a tokio task of the router's did.
enum TaskEnd {
    Signals(RunId),
    /// With the calls that follow from it.
    QuickCall(Vec<Dispatch>),
    SlowCall(Vec<Dispatch>),
    /// A call that has passed `SLOW_AFTER`, and goes on in another task.
    StillRunning(BoxFuture<'static, Vec<Dispatch>>),
}

/// Spawns a task only when work may start, since a task takes a hundred times a message's memory.
struct Router {
    handlers: Arc<dyn Handlers>,
    /// A run has a mailbox exactly while it is in `runs` or a task is delivering to it.
    mailboxes: HashMap<RunId, Vec<Signal>>,
    runs: Line<RunId>,
    calls: Line<Dispatch>,
    new_calls: usize,
    timers: BTreeMap<Instant, Vec<Message>>,
    tasks: JoinSet<TaskEnd>,
}

impl Router {
    fn new(handlers: Arc<dyn Handlers>, most_calls: usize) -> Self {
        let (runs, calls) = (Line::new(MOST_RUNS), Line::new(most_calls));
        let (mailboxes, timers, tasks) = Default::default();
        Self { handlers, mailboxes, runs, calls, new_calls: 0, timers, tasks }
    }

    async fn run(mut self, Inbox(mut inbox): Inbox) {
        let mut sent = Vec::new();
        loop {
            let due = self.timers.keys().next().copied();
            tokio::select! {
                1.. = inbox.recv_many(&mut sent, MOST_SIGNALS_IN_A_BATCH) => {
                    sent.drain(..).flatten().for_each(|envelope| self.accept(envelope));
                }
                // Handlers' panics are caught, so an error means that tokio is shutting down.
                Some(Ok(done)) = self.tasks.join_next() => self.task_ended(done),
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    let later = self.timers.split_off(&(Instant::now() + Duration::from_nanos(1)));
                    let due = mem::replace(&mut self.timers, later);
                    due.into_values().flatten().for_each(|message| self.route(message));
                }
                else => return,
            }
            // After all are routed, so that signals that came together are decided together.
            self.start_tasks();
        }
    }

    fn accept(&mut self, Envelope { message, delay }: Envelope) {
        if delay == 0 {
            return self.route(message);
        }
        let at = Instant::now() + Duration::from_millis(delay);
        self.timers.entry(at).or_insert_with(|| Vec::with_capacity(1)).push(message);
    }

    fn route(&mut self, message: Message) {
        match message {
            Message::Dispatch(dispatch) => self.calls.push(dispatch.run, dispatch),
            Message::Signal { run, signal } => match self.mailboxes.entry(run) {
                Entry::Occupied(mut mailbox) => mailbox.get_mut().push(signal),
                Entry::Vacant(slot) => {
                    slot.insert(vec![signal]);
                    self.runs.push(run, run);
                }
            },
        }
    }

    fn task_ended(&mut self, done: TaskEnd) {
        self.new_calls -=
            usize::from(matches!(done, TaskEnd::QuickCall(_) | TaskEnd::StillRunning(_)));
        match done {
            TaskEnd::QuickCall(next) | TaskEnd::SlowCall(next) => {
                self.calls.free_slots += 1;
                next.into_iter().for_each(|dispatch| self.calls.push(dispatch.run, dispatch));
            }
            TaskEnd::StillRunning(call) => drop(self.tasks.spawn(call.map(TaskEnd::SlowCall))),
            TaskEnd::Signals(run) => {
                self.runs.free_slots += 1;
                if self.mailboxes.get(&run).is_some_and(|mailbox| !mailbox.is_empty()) {
                    self.runs.push(run, run);
                } else {
                    self.mailboxes.remove(&run);
                }
            }
        }
    }

    fn start_tasks(&mut self) {
        while self.new_calls < MOST_NEW_CALLS
            && let Some(dispatch) = self.calls.start_next()
        {
            self.new_calls += 1;
            let mut call = execute(self.handlers.clone(), dispatch).boxed();
            self.tasks.spawn(async move {
                let done = timeout(SLOW_AFTER, &mut call).await;
                done.map_or_else(|_| TaskEnd::StillRunning(call), TaskEnd::QuickCall)
            });
        }
        while let Some(run) = self.runs.start_next() {
            let mailbox = self.mailboxes.entry(run).or_default();
            let signals = mailbox.drain(..mailbox.len().min(MOST_SIGNALS_IN_A_BATCH)).collect();
            self.tasks.spawn(orchestrate(self.handlers.clone(), run, signals));
        }
    }
}

async fn orchestrate(handlers: Arc<dyn Handlers>, run: RunId, signals: Vec<Signal>) -> TaskEnd {
    let batch = |again: bool| signals.iter().cloned().chain(again.then_some(Signal::Resend));
    if let Err(error) =
        with_retries(|again| handlers.orchestrate(run, batch(again).collect())).await
    {
        tracing::error!(%run, error, "a transaction failed, and is left to the sweeper");
    }
    TaskEnd::Signals(run)
}

async fn execute(handlers: Arc<dyn Handlers>, dispatch: Dispatch) -> Vec<Dispatch> {
    let called = with_retries(|_| handlers.execute(dispatch, TIME_FOR_A_CALL)).await;
    called.unwrap_or_else(|error| {
        tracing::error!(run = %dispatch.run, error, "a call failed, and is left to the sweeper");
        Vec::new()
    })
}

/// `handle` is told whether this is a retry. A panic counts as a failure.
async fn with_retries<T, F: Future<Output = Handled<T>>>(handle: impl Fn(bool) -> F) -> Handled<T> {
    let mut is_retry = false;
    let once = || {
        let caught = AssertUnwindSafe(handle(mem::replace(&mut is_retry, true))).catch_unwind();
        caught.unwrap_or_else(|_| Err("the handler panicked".into()))
    };
    once.retry(BACKOFF).await
}
