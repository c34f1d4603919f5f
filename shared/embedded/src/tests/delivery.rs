//! Messages on their way to the handlers. All but the contract run on tokio's paused clock.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use convoke_runtime::contract::{self, run};
use convoke_runtime::ports::{Envelope, Queues};
use convoke_runtime::{CallNo, Dispatch, Message, Outcome, RunId, Signal};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::queues::{self, Handled, Handlers, MOST_NEW_CALLS, Outbox, RETRIES};

const MOST_CALLS: usize = 1000;

#[derive(Debug, PartialEq)]
enum Asked {
    Orchestrate(RunId, Vec<Signal>),
    Execute(Dispatch),
    Sweep,
    Recover,
}

/// A handler waits for its reply, and panics if that is dropped.
type Reply = oneshot::Sender<Handled>;

struct MockHandlers(mpsc::UnboundedSender<(Asked, Reply)>);

impl MockHandlers {
    async fn ask(&self, asked: Asked) -> Handled {
        let (reply, answer) = oneshot::channel();
        self.0.send((asked, reply)).unwrap();
        answer.await.expect("the test wants a panic")
    }
}

#[async_trait]
impl Handlers for MockHandlers {
    async fn orchestrate(&self, run: RunId, signals: Vec<Signal>) -> Handled {
        self.ask(Asked::Orchestrate(run, signals)).await
    }

    async fn execute(&self, dispatch: Dispatch, _: Duration) -> Handled<Vec<Dispatch>> {
        self.ask(Asked::Execute(dispatch)).await.map(|()| Vec::new())
    }

    async fn sweep(&self) -> Handled {
        self.ask(Asked::Sweep).await
    }

    async fn recover(&self) -> Handled {
        self.ask(Asked::Recover).await
    }
}

struct Harness {
    outbox: Arc<Outbox>,
    asked: mpsc::UnboundedReceiver<(Asked, Reply)>,
    delivery: JoinHandle<()>,
}

impl Harness {
    fn new() -> Self {
        let (outbox, inbox) = queues::channel();
        let (handlers, asked) = mpsc::unbounded_channel();
        let delivery = tokio::spawn(inbox.deliver(Arc::new(MockHandlers(handlers)), MOST_CALLS));
        Self { outbox: Arc::new(outbox), asked, delivery }
    }

    async fn recovered() -> Self {
        let mut harness = Self::new();
        harness.expect(Asked::Recover).await.send(Ok(())).unwrap();
        harness
    }

    async fn send(&self, messages: impl IntoIterator<Item = Message>) {
        let envelopes = messages.into_iter().map(|message| Envelope { message, delay: 0 });
        self.outbox.send(envelopes.collect()).await.unwrap();
    }

    async fn within(&mut self, seconds: u64) -> Option<(Asked, Reply)> {
        timeout(Duration::from_secs(seconds), self.asked.recv()).await.ok().flatten()
    }

    async fn expect(&mut self, expected: Asked) -> Reply {
        let (asked, reply) = self.within(61).await.expect("a handler is called");
        assert_eq!(asked, expected);
        reply
    }
}

fn outcome_of(call: CallNo) -> Signal {
    Signal::Outcome { call, outcome: Outcome::Unchanged, spent: None }
}

fn to(name: &str, call: CallNo) -> Message {
    Message::Signal { run: run(name), signal: outcome_of(call) }
}

#[tokio::test]
async fn the_queues_keep_the_contract() {
    let mut harness = Harness::recovered().await;
    let outbox = harness.outbox.clone();
    let receive = async || {
        let Some((asked, reply)) = harness.within(1).await else { return Vec::new() };
        reply.send(Ok(())).unwrap();
        match asked {
            Asked::Orchestrate(run, signals) => {
                signals.into_iter().map(|signal| Message::Signal { run, signal }).collect()
            }
            Asked::Execute(dispatch) => vec![Message::Dispatch(dispatch)],
            Asked::Sweep | Asked::Recover => Vec::new(),
        }
    };
    contract::queues::every_message_arrives_unchanged_and_none_early(&*outbox, receive)
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn signals_gather_behind_a_busy_run_while_other_runs_go_on() {
    let mut harness = Harness::recovered().await;
    harness.send([to("a", 1), to("a", 2)]).await;
    let busy =
        harness.expect(Asked::Orchestrate(run("a"), vec![outcome_of(1), outcome_of(2)])).await;

    harness.send([to("a", 3), to("b", 1)]).await;
    let _other = harness.expect(Asked::Orchestrate(run("b"), vec![outcome_of(1)])).await;
    harness.send([to("a", 4)]).await;
    assert!(harness.within(5).await.is_none());

    busy.send(Ok(())).unwrap();
    harness
        .expect(Asked::Orchestrate(run("a"), vec![outcome_of(3), outcome_of(4)]))
        .await
        .send(Ok(()))
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_fails_and_panics_is_repeated_with_resend_and_then_given_up() {
    let mut harness = Harness::recovered().await;
    harness.send([to("a", 1)]).await;
    let first = harness.expect(Asked::Orchestrate(run("a"), vec![outcome_of(1)])).await;
    harness.send([to("a", 2)]).await;
    first.send(Err("no luck".into())).unwrap();
    for _ in 0..RETRIES {
        drop(
            harness.expect(Asked::Orchestrate(run("a"), vec![outcome_of(1), Signal::Resend])).await,
        );
    }
    harness.expect(Asked::Orchestrate(run("a"), vec![outcome_of(2)])).await.send(Ok(())).unwrap();
}

fn dispatch(call: usize) -> Dispatch {
    Dispatch { run: run("a"), call: call as CallNo, tries: 0, pool: Default::default() }
}

#[tokio::test(start_paused = true)]
async fn calls_run_together_up_to_the_bound_and_a_failed_one_is_repeated() {
    let mut harness = Harness::recovered().await;
    harness.send((0..=MOST_CALLS).map(dispatch).map(Message::Dispatch)).await;
    let mut running = Vec::new();
    while let Some(call) = harness.within(1).await {
        running.push(call);
    }
    assert_eq!(running.len(), MOST_CALLS);

    let (asked, reply) = running.pop().unwrap();
    reply.send(Err("no luck".into())).unwrap();
    harness.expect(asked).await.send(Ok(())).unwrap();
    harness.expect(Asked::Execute(dispatch(MOST_CALLS))).await.send(Ok(())).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_calls_widens_only_when_they_prove_slow() {
    let mut harness = Harness::recovered().await;
    harness.send((0..3 * MOST_NEW_CALLS).map(dispatch).map(Message::Dispatch)).await;
    let (began, mut running) = (tokio::time::Instant::now(), Vec::new());
    for call in 0..MOST_NEW_CALLS {
        running.push(harness.expect(Asked::Execute(dispatch(call))).await);
    }
    running.pop().unwrap().send(Ok(())).unwrap();
    running.push(harness.expect(Asked::Execute(dispatch(MOST_NEW_CALLS))).await);
    assert!(began.elapsed().is_zero());

    running.push(harness.expect(Asked::Execute(dispatch(MOST_NEW_CALLS + 1))).await);
    assert!(!began.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn recovery_is_tried_until_it_works_and_then_sweeps_come_each_minute() {
    let mut harness = Harness::new();
    for _ in 0..10 {
        harness.expect(Asked::Recover).await.send(Err("no luck".into())).unwrap();
    }
    harness.expect(Asked::Recover).await.send(Ok(())).unwrap();
    for _ in 0..2 {
        assert!(harness.within(59).await.is_none());
        harness.expect(Asked::Sweep).await.send(Ok(())).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_delivery_stops_the_work_in_hand() {
    let mut harness = Harness::recovered().await;
    harness.send([to("a", 1)]).await;
    let busy = harness.expect(Asked::Orchestrate(run("a"), vec![outcome_of(1)])).await;
    harness.delivery.abort();
    harness.send([to("b", 1)]).await;
    assert!(harness.within(120).await.is_none());
    assert!(busy.is_closed());
}
