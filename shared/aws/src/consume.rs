//! Handles a batch of signals or events that Lambda took from a queue.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsMessage};
use convoke_runtime::{Message, RunId, Signal};
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use crate::queues::Sqs;

/// Kept back from the invocation's time, so that one slow record cannot fail its whole batch.
pub(crate) const TIME_TO_REPORT: Duration = Duration::from_secs(4);
const MOST_RETRY_SECONDS: i32 = 120;

/// One run's signals, and their records' positions in the batch.
#[derive(Default)]
struct Group {
    positions: Vec<usize>,
    signals: Vec<Signal>,
}

impl Sqs {
    pub(crate) async fn consume_signals<E: Display, O: Future<Output = Result<(), E>>>(
        &self,
        records: &[SqsMessage],
        time_left: Duration,
        orchestrate: impl Fn(RunId, Vec<Signal>) -> O,
    ) -> SqsBatchResponse {
        let deadline = Instant::now() + time_left.saturating_sub(TIME_TO_REPORT);
        let bodies = records.iter().map(|record| record.body.as_deref().unwrap_or_default());
        let messages =
            join_all(bodies.map(|body| isolate(None, deadline, self.decode(body)))).await;

        let mut failed = BTreeSet::new();
        let mut groups = BTreeMap::<RunId, Group>::new();
        for (position, message) in messages.into_iter().enumerate() {
            match message {
                Some(Message::Signal { run, signal }) => {
                    let group = groups.entry(run).or_default();
                    group.positions.push(position);
                    group.signals.push(signal);
                }
                Some(Message::Dispatch(_)) | None => failed.extend([position]),
            }
        }

        let transactions = groups.into_iter().map(|(run, Group { positions, mut signals })| {
            if positions.iter().any(|&position| deliveries(&records[position]) > 1) {
                signals.push(Signal::Resend);
            }
            let transaction = isolate(Some(run), deadline, orchestrate(run, signals));
            transaction.map(|done| done.map_or(positions, |()| Vec::new()))
        });
        failed.extend(join_all(transactions).await.into_iter().flatten());

        self.report(to_redeliver(records, &failed)).await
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

    async fn report(&self, failed: Vec<&SqsMessage>) -> SqsBatchResponse {
        self.retry_soon(&failed).await;
        response(failed)
    }

    /// On the FIFO queue a failed message holds up its whole run, so it must not wait for long.
    pub(crate) async fn retry_soon(&self, records: &[&SqsMessage]) {
        let seconds = |it| 2_i32.saturating_pow(deliveries(it)).min(MOST_RETRY_SECONDS);
        let delays = Vec::from_iter(records.iter().map(|&it| (it, seconds(it))));
        self.hide_or_warn(&delays, TIME_TO_REPORT / 2).await;
    }

    pub(crate) async fn hide_or_warn(&self, records: &[(&SqsMessage, i32)], longest: Duration) {
        if let Err(error) = attempt(Instant::now() + longest, self.hide(records).boxed()).await {
            tracing::warn!(error, "a message keeps its visibility timeout");
        }
    }
}

pub(crate) fn response<'a>(failed: impl IntoIterator<Item = &'a SqsMessage>) -> SqsBatchResponse {
    let mut response = SqsBatchResponse::default();
    for record in failed {
        // Lambda takes an empty id to mean that the whole batch failed.
        response.add_failure(record.message_id.clone().unwrap_or_default());
    }
    response
}

pub(crate) fn deliveries(record: &SqsMessage) -> u32 {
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

/// Turns a panic or a missed deadline into an error, so that the batch goes on.
pub(crate) async fn attempt<T, E: Display>(
    deadline: Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, String> {
    match timeout_at(deadline, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(result)) => result.map_err(|error| error.to_string()),
        Ok(Err(_)) => Err("the handler panicked".into()),
        Err(_) => Err("it ran out of time".into()),
    }
}

/// As `attempt`, but an error is logged.
pub(crate) async fn isolate<T, E: Display>(
    run: Option<RunId>,
    deadline: Instant,
    work: impl Future<Output = Result<T, E>>,
) -> Option<T> {
    let log = |error: String| {
        let run = run.map(|run| run.to_string());
        tracing::error!(run, error, "a message failed, and will come again");
    };
    attempt(deadline, work).await.map_err(log).ok()
}
