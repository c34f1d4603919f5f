//! Batches as Lambda delivers them.

use std::cell::RefCell;
use std::future::{pending, ready};
use std::time::Duration;

use aws_lambda_events::sqs::SqsMessage;
use convoke_runtime::contract::run;
use convoke_runtime::ports::Envelope;
use convoke_runtime::{CallNo, Dispatch, Message, Outcome, RunId, Signal};
use tokio::sync::Barrier;

use super::sandbox::Sandbox;
use super::with_clock_stopped;
use crate::{SqsBatchResponse, SqsEvent};

const MINUTE: Duration = Duration::from_secs(60);

fn outcome_of(call: CallNo) -> Signal {
    Signal::Outcome { call, outcome: Outcome::Unchanged, spent: None }
}

fn to(name: &str, call: CallNo) -> Message {
    Message::Signal { run: run(name), signal: outcome_of(call) }
}

async fn send(sandbox: &Sandbox, messages: impl IntoIterator<Item = Message>) {
    let envelopes = messages.into_iter().map(|message| Envelope { message, delay: 0 });
    sandbox.aws.backend().queues.send(envelopes.collect()).await.unwrap();
}

fn event(records: &[SqsMessage]) -> SqsEvent {
    let mut event = SqsEvent::default();
    event.records = records.to_vec();
    event
}

/// Acknowledges the other records, as Lambda does, and returns the failed ones' messages.
async fn settle(
    sandbox: &Sandbox,
    queue: &str,
    records: &[SqsMessage],
    response: SqsBatchResponse,
) -> Vec<Option<Message>> {
    let mut failed = Vec::new();
    for record in records {
        let mut failures = response.batch_item_failures.iter();
        if failures.any(|failure| Some(&failure.item_identifier) == record.message_id.as_ref()) {
            failed.push(sandbox.aws.sqs.decode(record.body.as_ref().unwrap()).await.ok());
        } else {
            sandbox.acknowledge(queue, record).await;
        }
    }
    failed
}

/// Handles one batch of results, in which the transactions of the run `failing` fail.
async fn transact(
    sandbox: &Sandbox,
    failing: &str,
) -> (Vec<(RunId, Vec<Signal>)>, Vec<Option<Message>>) {
    let queue = &sandbox.names.results_queue;
    let records = sandbox.await_batch(queue).await;
    let transactions = RefCell::new(Vec::new());
    let orchestrate = |id, signals| {
        transactions.borrow_mut().push((id, signals));
        ready(if id == run(failing) { Err("no luck") } else { Ok(()) })
    };
    let execute = |_, _| ready(Err("no dispatch was sent"));
    // On a running clock, a slow LocalStack could use up the 2 s for scheduling redeliveries.
    let consume = sandbox.aws.sqs.consume(event(&records), MINUTE, orchestrate, execute);
    let response = with_clock_stopped(consume).await;
    (transactions.take(), settle(sandbox, queue, &records, response).await)
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_failed_runs_signals_come_again_soon_with_resend_and_other_runs_are_done() {
    let sandbox = Sandbox::new().await;
    send(&sandbox, [to("a", 1), to("b", 1), to("a", 2)]).await;

    let (transactions, failed) = transact(&sandbox, "a").await;
    assert_eq!(transactions.len(), 2);
    assert!(
        transactions.contains(&(run("a"), vec![outcome_of(1), outcome_of(2)])),
        "{transactions:?}"
    );
    assert!(transactions.contains(&(run("b"), vec![outcome_of(1)])), "{transactions:?}");
    assert_eq!(failed, [Some(to("a", 1)), Some(to("a", 2))]);

    let (transactions, failed) = transact(&sandbox, "nobody").await;
    assert_eq!(transactions, [(run("a"), vec![outcome_of(1), outcome_of(2), Signal::Resend])]);
    assert_eq!(failed, []);
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn an_undecodable_record_takes_along_only_those_behind_it_and_stops_no_run() {
    let sandbox = Sandbox::new().await;
    send(&sandbox, [to("a", 1)]).await;
    let garbage = sandbox.sqs.send_message().queue_url(&sandbox.names.results_queue);
    let garbage = garbage.message_group_id(run("a").to_string()).message_deduplication_id("1");
    garbage.message_body("garbage").send().await.unwrap();
    send(&sandbox, [to("a", 2), to("b", 1)]).await;

    let (transactions, failed) = transact(&sandbox, "nobody").await;
    assert!(
        transactions.len() == 2
            && transactions.contains(&(run("a"), vec![outcome_of(1), outcome_of(2)])),
        "{transactions:?}"
    );
    assert_eq!(failed, [None, Some(to("a", 2))]);
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn calls_run_together_and_one_that_fails_panics_or_overruns_fails_alone() {
    let sandbox = Sandbox::new().await;
    let queue = &sandbox.names.calls_queue;
    let dispatch = |call| Message::Dispatch(Dispatch { run: run("a"), call, tries: 0 });
    send(&sandbox, (0..5).map(dispatch)).await;
    let records = sandbox.await_batch(queue).await;

    let all_started = &Barrier::new(5);
    let execute = |Dispatch { call, .. }, time_left| async move {
        assert!(time_left < MINUTE);
        all_started.wait().await;
        match call {
            1 => Err("no luck"),
            2 => panic!("a bug"),
            3 => {
                tokio::time::advance(MINUTE).await;
                pending().await
            }
            _ => Ok(Vec::new()),
        }
    };
    let orchestrate = |_, _| ready(Err("no signal was sent"));
    let consume = sandbox.aws.sqs.consume(event(&records), MINUTE, orchestrate, execute);
    let response = with_clock_stopped(consume).await;
    assert_eq!(
        settle(&sandbox, queue, &records, response).await,
        [1, 2, 3].map(dispatch).map(Some)
    );
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn calls_that_follow_are_made_in_the_same_invocation_and_one_that_fails_gets_a_message() {
    let sandbox = Sandbox::new().await;
    let queue = &sandbox.names.calls_queue;
    let dispatch = |call| Dispatch { run: run("a"), call, tries: 0 };
    send(&sandbox, [Message::Dispatch(dispatch(0))]).await;
    let (records, made) = (sandbox.await_batch(queue).await, RefCell::new(Vec::new()));

    let execute = |Dispatch { call, .. }, _| {
        made.borrow_mut().push(call);
        ready(match call {
            0 => Ok(vec![dispatch(1), dispatch(2)]),
            1 => Err("no luck"),
            _ => Ok(Vec::new()),
        })
    };
    let orchestrate = |_, _| ready(Err("no signal was sent"));
    let response = sandbox.aws.sqs.consume(event(&records), MINUTE, orchestrate, execute).await;

    assert_eq!(
        (settle(&sandbox, queue, &records, response).await, made.take()),
        (vec![], vec![0, 1, 2])
    );
    let [again] = &sandbox.await_batch(queue).await[..] else { panic!("not one message") };
    let again = sandbox.aws.sqs.decode(again.body.as_ref().unwrap()).await.unwrap();
    assert_eq!(again, Message::Dispatch(dispatch(1)));
}
