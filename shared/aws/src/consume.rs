//! Handles the batch of messages that Lambda took from a queue.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use convoke_runtime::ports::{Envelope, Queues};
use convoke_runtime::{Dispatch, Message, RunId, Signal};
use futures_util::future::{join, join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, timeout, timeout_at};

use crate::queues::Sqs;

/// Kept back from the invocation's time, so that one slow record cannot fail its whole batch.
const TIME_TO_REPORT: Duration = Duration::from_secs(4);
/// Kept back from a call's time, for its outcome to be recorded and sent.
const TIME_TO_RECORD: Duration = Duration::from_secs(16);
/// For this long, an invocation itself makes the calls that follow from its own. Later ones go to
/// the queue, so that each call has most of an invocation's time.
const TIME_FOR_FOLLOW_UPS: Duration = Duration::from_secs(60);
const MOST_RETRY_SECONDS: i32 = 120;

/// One run's signals, and their records' positions in the batch.
#[derive(Default)]
struct Group {
    positions: Vec<usize>,
    signals: Vec<Signal>,
}

impl Sqs {
    pub(crate) async fn consume<E: Display, O, X>(
        &self,
        SqsEvent { records, .. }: SqsEvent,
        time_left: Duration,
        orchestrate: impl Fn(RunId, Vec<Signal>) -> O,
        execute: impl Fn(Dispatch, Duration) -> X,
    ) -> SqsBatchResponse
    where
        O: Future<Output = Result<(), E>>,
        X: Future<Output = Result<Vec<Dispatch>, E>>,
    {
        let deadline = Instant::now() + time_left.saturating_sub(TIME_TO_REPORT);
        let bodies = records.iter().map(|record| record.body.as_deref().unwrap_or_default());
        let messages =
            join_all(bodies.map(|body| isolate(None, deadline, self.decode(body)))).await;

        let mut failed = BTreeSet::new();
        let mut groups = BTreeMap::<RunId, Group>::new();
        let mut dispatches = Vec::new();
        for (position, message) in messages.into_iter().enumerate() {
            match message {
                Some(Message::Signal { run, signal }) => {
                    let group = groups.entry(run).or_default();
                    group.positions.push(position);
                    group.signals.push(signal);
                }
                Some(Message::Dispatch(dispatch)) => dispatches.push((position, dispatch)),
                None => failed.extend([position]),
            }
        }

        let transactions = groups.into_iter().map(|(run, Group { positions, mut signals })| {
            if positions.iter().any(|&position| deliveries(&records[position]) > 1) {
                signals.push(Signal::Resend);
            }
            let transaction = isolate(Some(run), deadline, orchestrate(run, signals));
            transaction.map(|done| done.map_or(positions, |()| Vec::new()))
        });
        let calls = dispatches.into_iter().map(|(position, dispatch)| {
            let calls = self.execute_chain(dispatch, deadline, &execute);
            calls.map(move |is_done| Vec::from_iter((!is_done).then_some(position)))
        });
        let (transactions, calls) = join(join_all(transactions), join_all(calls)).await;
        failed.extend(transactions.into_iter().chain(calls).flatten());

        self.report(to_redeliver(&records, &failed)).await
    }

    /// For a batch from the events queue. `receive` takes a message's id and its body.
    pub(crate) async fn consume_events<'r, E: Display, R: Future<Output = Result<(), E>>>(
        &self,
        records: &'r [SqsMessage],
        time_left: Duration,
        receive: impl Fn(&'r str, &'r str) -> R,
    ) -> SqsBatchResponse {
        let deadline = Instant::now() + time_left.saturating_sub(TIME_TO_REPORT);
        let text = |field: &'r Option<String>| field.as_deref().unwrap_or_default();
        let mut received = Vec::new();
        for record in records {
            let one = receive(text(&record.message_id), text(&record.body));
            received.push(isolate(None, deadline, one));
        }
        let results = records.iter().zip(join_all(received).await);
        let failed =
            results.filter_map(|(record, done)| done.is_none().then_some(record)).collect();
        self.report(failed).await
    }

    /// Makes a call and then those that follow from it. False if its message must come again.
    async fn execute_chain<E: Display, X: Future<Output = Result<Vec<Dispatch>, E>>>(
        &self,
        first: Dispatch,
        deadline: Instant,
        execute: &impl Fn(Dispatch, Duration) -> X,
    ) -> bool {
        let (run, last_start) = (Some(first.run), Instant::now() + TIME_FOR_FOLLOW_UPS);
        let call = |dispatch| {
            let time = deadline.duration_since(Instant::now()).saturating_sub(TIME_TO_RECORD);
            isolate(run, deadline, execute(dispatch, time)).map(move |next| (dispatch, next))
        };
        let (mut calls, mut is_done) = (FuturesUnordered::from_iter([call(first)]), true);
        let mut sends = FuturesUnordered::new();
        loop {
            let for_the_queue = tokio::select! {
                Some(called) = calls.next() => match called {
                    (_, Some(next)) if Instant::now() < last_start => {
                        calls.extend(next.into_iter().map(call));
                        continue;
                    }
                    (_, Some(next)) => next,
                    (failed, None) if failed == first => return false,
                    // A follow-up call has no message that could be redelivered, so it gets one.
                    (failed, None) => vec![failed],
                },
                Some(sent) = sends.next() => {
                    is_done &= Option::is_some(&sent);
                    continue;
                }
                else => return is_done,
            };
            let envelope = |dispatch| Envelope { message: Message::Dispatch(dispatch), delay: 0 };
            let envelopes = for_the_queue.into_iter().map(envelope).collect();
            sends.push(isolate(run, deadline, self.send(envelopes)));
        }
    }

    async fn report(&self, failed: Vec<&SqsMessage>) -> SqsBatchResponse {
        let retries = join_all(failed.iter().map(|record| self.retry_soon(record)));
        if timeout(TIME_TO_REPORT / 2, retries).await.is_err() {
            tracing::warn!("some messages wait out their visibility timeout");
        }
        let mut response = SqsBatchResponse::default();
        for record in failed {
            // Lambda takes an empty id to mean that the whole batch failed.
            response.add_failure(record.message_id.clone().unwrap_or_default());
        }
        response
    }

    /// On the FIFO queue a failed message holds up its whole run, so it must not wait for long.
    async fn retry_soon(&self, record: &SqsMessage) {
        let seconds = 2_i32.saturating_pow(deliveries(record)).min(MOST_RETRY_SECONDS);
        let queue = record.event_source_arn.as_deref().unwrap_or_default();
        let receipt = record.receipt_handle.as_deref().unwrap_or_default();
        if let Err(error) = self.retry_in(queue, receipt, seconds).await {
            tracing::warn!(%error, "a message waits out its visibility timeout");
        }
    }
}

fn deliveries(record: &SqsMessage) -> u32 {
    let count = record.attributes.get("ApproximateReceiveCount");
    count.and_then(|count| count.parse().ok()).unwrap_or(1)
}

/// The failed records and, as Lambda asks of a FIFO queue, those behind one in its group. These
/// were handled all the same, so that a record that nobody can decode does not stop its run.
fn to_redeliver<'a>(records: &'a [SqsMessage], failed: &BTreeSet<usize>) -> Vec<&'a SqsMessage> {
    let mut blocked = BTreeSet::new();
    let again = records.iter().enumerate().filter(|(position, record)| {
        let group = record.attributes.get("MessageGroupId");
        if failed.contains(position) {
            blocked.extend(group);
        }
        failed.contains(position) || group.is_some_and(|group| blocked.contains(group))
    });
    again.map(|(_, record)| record).collect()
}

/// Turns an error, a panic or a missed deadline into a logged `None`, so that the batch goes on.
async fn isolate<T, E: Display>(
    run: Option<RunId>,
    deadline: Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Option<T> {
    let error = match timeout_at(deadline, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(Ok(value))) => return Some(value),
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(_)) => "the handler panicked".into(),
        Err(_) => "the invocation ran out of time".into(),
    };
    tracing::error!(
        run = run.map(|run| run.to_string()),
        error,
        "a message failed, and will come again"
    );
    None
}
