//! Batches as Lambda delivers them.

use std::cell::RefCell;
use std::future::{pending, ready};
use std::time::Duration;

use aws_lambda_events::sqs::SqsMessage;
use convoke_runtime::contract::run;
use convoke_runtime::ports::Envelope;
use convoke_runtime::{CallNo, Dispatch, Message, Outcome, Pool, RunId, Signal};
use tokio::sync::Barrier;

use super::sandbox::Sandbox;
use super::with_clock_stopped;
use crate::SqsBatchResponse;
use crate::aws::Names;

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
    // On a running clock, a slow LocalStack could use up the 2 s for scheduling redeliveries.
    let consume = sandbox.aws.sqs.consume_signals(&records, MINUTE, orchestrate);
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

fn dispatch(call: CallNo, pool: Pool) -> Dispatch {
    Dispatch { run: run("a"), call, tries: 0, pool }
}

async fn next_on(sandbox: &Sandbox, queue: &str) -> Vec<Message> {
    let mut messages = Vec::new();
    for record in sandbox.await_batch(queue).await {
        messages.push(sandbox.aws.sqs.decode(record.body.as_ref().unwrap()).await.unwrap());
    }
    messages
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn calls_run_together_and_one_that_fails_panics_or_overruns_fails_alone() {
    let sandbox = Sandbox::new().await;
    let queue = &sandbox.names.quick_queue;
    let message = |call| Message::Dispatch(dispatch(call, Pool::Quick));
    send(&sandbox, (0..5).map(message)).await;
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
    let consume = sandbox.aws.sqs.consume_calls(&records, Pool::Quick, MINUTE, execute);
    let response = with_clock_stopped(consume).await;
    assert_eq!(settle(&sandbox, queue, &records, response).await, [1, 2, 3].map(message).map(Some));
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn a_failed_call_comes_again_while_a_slow_one_of_its_batch_goes_on() {
    let sandbox = &Sandbox::new().await;
    let queue = &sandbox.names.heavy_queue;
    let message = |call| Message::Dispatch(dispatch(call, Pool::Heavy));
    send(sandbox, (0..2).map(message)).await;
    let records = sandbox.await_batch(queue).await;

    let execute = |Dispatch { call, .. }, _| async move {
        if call == 0 {
            return Err("no luck");
        }
        assert_eq!(next_on(sandbox, queue).await, [message(0)]);
        Ok(Vec::new())
    };
    let response = sandbox.aws.sqs.consume_calls(&records, Pool::Heavy, 15 * MINUTE, execute).await;

    assert_eq!(settle(sandbox, queue, &records, response).await, [Some(message(0))]);
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn calls_that_follow_are_made_in_place_unless_they_fail_or_are_another_pools() {
    let sandbox = Sandbox::new().await;
    let Names { heavy_queue, calls_queue, .. } = &sandbox.names;
    send(&sandbox, [Message::Dispatch(dispatch(0, Pool::Heavy))]).await;
    let (records, made) = (sandbox.await_batch(heavy_queue).await, RefCell::new(Vec::new()));
    let next = [dispatch(1, Pool::Heavy), dispatch(2, Pool::Quick), dispatch(3, Pool::Light)];

    let execute = |Dispatch { call, .. }, _| {
        made.borrow_mut().push(call);
        ready(match call {
            0 => Ok(next.to_vec()),
            1 => Err("no luck"),
            _ => Ok(Vec::new()),
        })
    };
    let response = sandbox.aws.sqs.consume_calls(&records, Pool::Heavy, 15 * MINUTE, execute).await;

    assert_eq!(settle(&sandbox, heavy_queue, &records, response).await, []);
    assert_eq!(made.take(), [0, 1, 2]);
    assert_eq!(next_on(&sandbox, heavy_queue).await, [Message::Dispatch(next[0])]);
    assert_eq!(next_on(&sandbox, calls_queue).await, [Message::Dispatch(next[2])]);
}

#[tokio::test]
#[ignore = "needs LocalStack: run tests/run.sh localstack"]
async fn the_small_worker_hands_over_what_fails_or_comes_again() {
    let sandbox = Sandbox::new().await;
    let Names { heavy_queue, calls_queue, results_queue, .. } = &sandbox.names;
    for (call, deliveries) in [(0, "1"), (1, "2")] {
        send(&sandbox, [Message::Dispatch(dispatch(call, Pool::Light))]).await;
        let (mut records, made) = (sandbox.await_batch(calls_queue).await, RefCell::new(0));
        records[0].attributes.insert("ApproximateReceiveCount".into(), deliveries.into());
        let execute = |_, _| {
            *made.borrow_mut() += 1;
            ready(Err("too large"))
        };

        let response = sandbox.aws.sqs.consume_calls(&records, Pool::Light, MINUTE, execute).await;

        assert_eq!(settle(&sandbox, calls_queue, &records, response).await, []);
        assert_eq!(made.take(), 1 - call);
        assert_eq!(
            next_on(&sandbox, heavy_queue).await,
            [Message::Dispatch(dispatch(call, Pool::Heavy))]
        );
    }
    assert_eq!(next_on(&sandbox, results_queue).await, [Signal::Resend.to(run("a")).message]);
}
