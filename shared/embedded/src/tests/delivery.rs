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

use crate::queues::{self, Handled, Handlers, MOST_CALLS, MOST_FRESH_CALLS, Outbox, RETRIES};

#[derive(Debug, PartialEq)]
enum Asked {
    Orchestrate(RunId, Vec<Signal>),
    Execute(Dispatch),
    Sweep,
    Recover,
}

/// A handler waits for its reply, and panics if that is dropped.
type Reply = oneshot::Sender<Handled>;

struct Puppet(mpsc::UnboundedSender<(Asked, Reply)>);

impl Puppet {
    async fn ask(&self, asked: Asked) -> Handled {
        let (reply, answer) = oneshot::channel();
        self.0.send((asked, reply)).unwrap();
        answer.await.expect("the test wants a panic")
    }
}

#[async_trait]
impl Handlers for Puppet {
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

struct Stage {
    outbox: Arc<Outbox>,
    asked: mpsc::UnboundedReceiver<(Asked, Reply)>,
    delivery: JoinHandle<()>,
}

impl Stage {
    fn new() -> Self {
        let (outbox, inbox) = queues::channel();
        let (puppet, asked) = mpsc::unbounded_channel();
        let delivery = tokio::spawn(inbox.deliver(Arc::new(Puppet(puppet))));
        Self { outbox: Arc::new(outbox), asked, delivery }
    }

    async fn recovered() -> Self {
        let mut stage = Self::new();
        stage.expect(Asked::Recover).await.send(Ok(())).unwrap();
        stage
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

fn news(call: CallNo) -> Signal {
    Signal::Outcome { call, outcome: Outcome::Unchanged, spent: None }
}

fn to(name: &str, call: CallNo) -> Message {
    Message::Signal { run: run(name), signal: news(call) }
}

#[tokio::test]
async fn the_queues_keep_the_contract() {
    let mut stage = Stage::recovered().await;
    let outbox = stage.outbox.clone();
    let receive = async || {
        let Some((asked, reply)) = stage.within(1).await else { return Vec::new() };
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
    let mut stage = Stage::recovered().await;
    stage.send([to("a", 1), to("a", 2)]).await;
    let busy = stage.expect(Asked::Orchestrate(run("a"), vec![news(1), news(2)])).await;

    stage.send([to("a", 3), to("b", 1)]).await;
    let _other = stage.expect(Asked::Orchestrate(run("b"), vec![news(1)])).await;
    stage.send([to("a", 4)]).await;
    assert!(stage.within(5).await.is_none());

    busy.send(Ok(())).unwrap();
    stage.expect(Asked::Orchestrate(run("a"), vec![news(3), news(4)])).await.send(Ok(())).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_fails_and_panics_is_repeated_with_resend_and_then_given_up() {
    let mut stage = Stage::recovered().await;
    stage.send([to("a", 1)]).await;
    let first = stage.expect(Asked::Orchestrate(run("a"), vec![news(1)])).await;
    stage.send([to("a", 2)]).await;
    first.send(Err("no luck".into())).unwrap();
    for _ in 0..RETRIES {
        drop(stage.expect(Asked::Orchestrate(run("a"), vec![news(1), Signal::Resend])).await);
    }
    stage.expect(Asked::Orchestrate(run("a"), vec![news(2)])).await.send(Ok(())).unwrap();
}

fn dispatch(call: usize) -> Dispatch {
    Dispatch { run: run("a"), call: call as CallNo, looks: 0 }
}

#[tokio::test(start_paused = true)]
async fn calls_run_together_up_to_the_bound_and_a_failed_one_is_repeated() {
    let mut stage = Stage::recovered().await;
    stage.send((0..=MOST_CALLS).map(dispatch).map(Message::Dispatch)).await;
    let mut running = Vec::new();
    while let Some(call) = stage.within(1).await {
        running.push(call);
    }
    assert_eq!(running.len(), MOST_CALLS);

    let (asked, reply) = running.pop().unwrap();
    reply.send(Err("no luck".into())).unwrap();
    stage.expect(asked).await.send(Ok(())).unwrap();
    stage.expect(Asked::Execute(dispatch(MOST_CALLS))).await.send(Ok(())).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_calls_widens_only_when_they_prove_slow() {
    let mut stage = Stage::recovered().await;
    stage.send((0..3 * MOST_FRESH_CALLS).map(dispatch).map(Message::Dispatch)).await;
    let (began, mut running) = (tokio::time::Instant::now(), Vec::new());
    for call in 0..MOST_FRESH_CALLS {
        running.push(stage.expect(Asked::Execute(dispatch(call))).await);
    }
    running.pop().unwrap().send(Ok(())).unwrap();
    running.push(stage.expect(Asked::Execute(dispatch(MOST_FRESH_CALLS))).await);
    assert!(began.elapsed().is_zero());

    running.push(stage.expect(Asked::Execute(dispatch(MOST_FRESH_CALLS + 1))).await);
    assert!(!began.elapsed().is_zero());
}

#[tokio::test(start_paused = true)]
async fn recovery_is_tried_until_it_works_and_then_sweeps_come_each_minute() {
    let mut stage = Stage::new();
    for _ in 0..10 {
        stage.expect(Asked::Recover).await.send(Err("no luck".into())).unwrap();
    }
    stage.expect(Asked::Recover).await.send(Ok(())).unwrap();
    for _ in 0..2 {
        assert!(stage.within(59).await.is_none());
        stage.expect(Asked::Sweep).await.send(Ok(())).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn dropping_the_delivery_stops_the_work_in_hand() {
    let mut stage = Stage::recovered().await;
    stage.send([to("a", 1)]).await;
    let busy = stage.expect(Asked::Orchestrate(run("a"), vec![news(1)])).await;
    stage.delivery.abort();
    stage.send([to("b", 1)]).await;
    assert!(stage.within(120).await.is_none());
    assert!(busy.is_closed());
}
