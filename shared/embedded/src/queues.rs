//! Queues in memory, and the delivery of their messages. The log can rebuild all that they hold.

use std::collections::hash_map::{Entry, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use convoke_runtime::ports::{Envelope, PortResult, Queues};
use convoke_runtime::{Dispatch, Message, RunId, Signal};
use futures_util::FutureExt;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::sleep;

pub(crate) const MOST_CALLS: usize = 1000;
const MOST_RUNS: usize = 1000;
const MOST_SIGNALS_IN_A_BATCH: usize = 1000;
const TIME_FOR_A_CALL: Duration = Duration::from_secs(15 * 60);
const SWEEP_EVERY: Duration = Duration::from_secs(60);
/// The waits between tries. After the last, the work is left to the sweeper.
pub(crate) const BACKOFF: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1600)];

pub(crate) type Handled = Result<(), String>;

/// The runtime, as the queues see it.
#[async_trait]
pub(crate) trait Handlers: Send + Sync {
    async fn orchestrate(&self, run: RunId, signals: Vec<Signal>) -> Handled;
    async fn execute(&self, dispatch: Dispatch, time_left: Duration) -> Handled;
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
        // Once delivery has stopped, these are lost like the rest. The next start recovers them.
        let _ = self.0.send(envelopes);
        Ok(())
    }
}

impl Inbox {
    /// Never ends. Dropping it stops all the work.
    pub async fn deliver(self, handlers: Arc<dyn Handlers>) {
        let mut tasks = JoinSet::new();
        tasks.spawn(recover_and_sweep(handlers.clone()));
        // Spawned, so that it runs beside the handlers even if the caller is the main thread.
        tasks.spawn(Router::new(handlers).run(self));
        std::future::pending().await
    }
}

async fn recover_and_sweep(handlers: Arc<dyn Handlers>) {
    while let Err(error) = persist(|_| handlers.recover()).await {
        tracing::error!(error, "cannot resume the open runs; trying again");
    }
    loop {
        sleep(SWEEP_EVERY).await;
        if let Err(error) = persist(|_| handlers.sweep()).await {
            tracing::error!(error, "a sweep failed");
        }
    }
}

/// What a task leaves for the router to do.
enum Next {
    Route(Message),
    Drain(RunId),
    Nothing,
}

struct Router {
    handlers: Arc<dyn Handlers>,
    /// A run has a mailbox exactly while a task is delivering to it.
    mailboxes: HashMap<RunId, Vec<Signal>>,
    tasks: JoinSet<Next>,
    runs: Arc<Semaphore>,
    calls: Arc<Semaphore>,
}

impl Router {
    fn new(handlers: Arc<dyn Handlers>) -> Self {
        Self {
            handlers,
            mailboxes: HashMap::new(),
            tasks: JoinSet::new(),
            runs: Arc::new(Semaphore::new(MOST_RUNS)),
            calls: Arc::new(Semaphore::new(MOST_CALLS)),
        }
    }

    async fn run(mut self, Inbox(mut inbox): Inbox) {
        let (mut sent, mut opened) = (Vec::new(), Vec::new());
        loop {
            tokio::select! {
                1.. = inbox.recv_many(&mut sent, MOST_SIGNALS_IN_A_BATCH) => {
                    opened.extend(sent.drain(..).flatten().filter_map(|one| self.accept(one)));
                }
                Some(next) = self.tasks.join_next() => match next {
                    Ok(Next::Route(message)) => opened.extend(self.route(message)),
                    Ok(Next::Drain(run)) => self.drain(run),
                    // Handlers' panics are caught, so an error means that tokio is shutting down.
                    Ok(Next::Nothing) | Err(_) => {}
                },
                else => return,
            }
            // Only now, so that signals that came together are decided together.
            opened.drain(..).for_each(|run| self.drain(run));
        }
    }

    /// Returns the run whose mailbox this opened, as `route` does.
    fn accept(&mut self, Envelope { message, delay }: Envelope) -> Option<RunId> {
        if delay == 0 {
            return self.route(message);
        }
        self.tasks.spawn(sleep(Duration::from_millis(delay)).map(|()| Next::Route(message)));
        None
    }

    fn route(&mut self, message: Message) -> Option<RunId> {
        match message {
            Message::Signal { run, signal } => {
                let opened = (!self.mailboxes.contains_key(&run)).then_some(run);
                self.mailboxes.entry(run).or_default().push(signal);
                opened
            }
            Message::Dispatch(dispatch) => {
                self.tasks.spawn(execute(self.handlers.clone(), self.calls.clone(), dispatch));
                None
            }
        }
    }

    fn drain(&mut self, run: RunId) {
        let Entry::Occupied(mut mailbox) = self.mailboxes.entry(run) else { return };
        let size = mailbox.get().len().min(MOST_SIGNALS_IN_A_BATCH);
        if size == 0 {
            mailbox.remove();
            return;
        }
        let signals = mailbox.get_mut().drain(..size).collect();
        self.tasks.spawn(orchestrate(self.handlers.clone(), self.runs.clone(), run, signals));
    }
}

async fn orchestrate(
    handlers: Arc<dyn Handlers>,
    turns: Arc<Semaphore>,
    run: RunId,
    signals: Vec<Signal>,
) -> Next {
    let _turn = turns.acquire().await;
    let batch = |again: bool| signals.iter().cloned().chain(again.then_some(Signal::Resend));
    if let Err(error) = persist(|again| handlers.orchestrate(run, batch(again).collect())).await {
        tracing::error!(%run, error, "a step failed, and is left to the sweeper");
    }
    Next::Drain(run)
}

async fn execute(handlers: Arc<dyn Handlers>, turns: Arc<Semaphore>, dispatch: Dispatch) -> Next {
    let _turn = turns.acquire().await;
    if let Err(error) = persist(|_| handlers.execute(dispatch, TIME_FOR_A_CALL)).await {
        tracing::error!(run = %dispatch.run, error, "a call failed, and is left to the sweeper");
    }
    Next::Nothing
}

/// Tries a few times, and tells `attempt` whether it has failed before. A panic is a failure.
async fn persist<F: Future<Output = Handled>>(attempt: impl Fn(bool) -> F) -> Handled {
    let mut waits = BACKOFF.into_iter();
    loop {
        let again = waits.len() < BACKOFF.len();
        let caught = AssertUnwindSafe(attempt(again)).catch_unwind().await;
        match (caught.unwrap_or_else(|_| Err("the handler panicked".into())), waits.next()) {
            (Err(_), Some(wait)) => sleep(wait).await,
            (handled, _) => return handled,
        }
    }
}
