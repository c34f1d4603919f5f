//! Handles the batch of messages that Lambda took from a queue.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use convoke_runtime::{Dispatch, Message, RunId, Signal};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use tokio::time::{Instant, timeout, timeout_at};

use crate::queues::Sqs;

/// Kept back from the invocation's time, so that one slow record cannot fail its whole batch.
const TIME_TO_REPORT: Duration = Duration::from_secs(4);
/// Kept back from a call's time, for its outcome to be recorded and sent.
const TIME_TO_RECORD: Duration = Duration::from_secs(16);
const MOST_RETRY_SECONDS: i32 = 120;

/// One run's signals, and the places in the batch of the records that they came in.
#[derive(Default)]
struct Group {
    places: Vec<usize>,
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
        X: Future<Output = Result<(), E>>,
    {
        let deadline = Instant::now() + time_left.saturating_sub(TIME_TO_REPORT);
        let bodies = records.iter().map(|record| record.body.as_deref().unwrap_or_default());
        let messages = join_all(bodies.map(|body| contain(deadline, self.decode(body)))).await;

        let mut failed = BTreeSet::new();
        let mut groups = BTreeMap::<RunId, Group>::new();
        let mut dispatches = Vec::new();
        for (place, message) in messages.into_iter().enumerate() {
            match message {
                Some(Message::Signal { run, signal }) => {
                    let group = groups.entry(run).or_default();
                    group.places.push(place);
                    group.signals.push(signal);
                }
                Some(Message::Dispatch(dispatch)) => dispatches.push((place, dispatch)),
                None => failed.extend([place]),
            }
        }

        let steps = groups.into_iter().map(|(run, Group { places, mut signals })| {
            if places.iter().any(|&place| deliveries(&records[place]) > 1) {
                signals.push(Signal::Resend);
            }
            failures(places, deadline, orchestrate(run, signals))
        });
        let call_time = deadline.duration_since(Instant::now()).saturating_sub(TIME_TO_RECORD);
        let calls = dispatches
            .into_iter()
            .map(|(place, dispatch)| failures(vec![place], deadline, execute(dispatch, call_time)));
        let (steps, calls) = join(join_all(steps), join_all(calls)).await;
        failed.extend(steps.into_iter().chain(calls).flatten());

        self.report(to_redeliver(&records, &failed)).await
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
    let again = records.iter().enumerate().filter(|(place, record)| {
        let group = record.attributes.get("MessageGroupId");
        if failed.contains(place) {
            blocked.extend(group);
        }
        failed.contains(place) || group.is_some_and(|group| blocked.contains(group))
    });
    again.map(|(_, record)| record).collect()
}

/// `places` if the work fails, or else none.
async fn failures<E: Display>(
    places: Vec<usize>,
    deadline: Instant,
    work: impl Future<Output = Result<(), E>>,
) -> Vec<usize> {
    contain(deadline, work).await.map_or(places, |()| Vec::new())
}

/// Logs an error, a panic or a missed deadline, and keeps it from the rest of the batch.
async fn contain<T, E: Display>(
    deadline: Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Option<T> {
    let error = match timeout_at(deadline, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(Ok(value))) => return Some(value),
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(_)) => "the handler panicked".into(),
        Err(_) => "the invocation ran out of time".into(),
    };
    tracing::error!(error, "a message failed, and will come again");
    None
}
