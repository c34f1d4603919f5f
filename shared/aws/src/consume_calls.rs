//! Handles a batch of calls. They may take minutes, so neither a failure nor a crash waits for the
//! batch's end.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

use aws_lambda_events::sqs::{SqsBatchResponse, SqsMessage};
use convoke_runtime::ports::Queues;
use convoke_runtime::{Dispatch, Message, Pool, Signal};
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::consume::{TIME_TO_REPORT, attempt, deliveries, isolate, response};
use crate::queues::Sqs;

/// Kept back from a call's time, for its outcome to be recorded and sent.
const TIME_TO_RECORD: Duration = Duration::from_secs(16);
/// For this part of its time, an invocation itself makes the calls that follow from its own. Later
/// ones go to a queue, so that each call has most of an invocation's time.
const PART_FOR_FOLLOW_UPS: u32 = 15;
/// After a crash, a message comes again 65 to 85 s later, when its call's lease has lapsed.
const HIDDEN_SECONDS: i32 = 85;
const HIDDEN_AGAIN_AFTER: Duration = Duration::from_secs(20);

struct Batch<'a, F> {
    sqs: &'a Sqs,
    records: &'a [SqsMessage],
    /// This function's.
    pool: Pool,
    execute: F,
    deadline: Instant,
    last_follow_up: Instant,
    /// The positions of the records that must come again. It is locked while any are being hidden.
    failed: Mutex<BTreeSet<usize>>,
}

impl Sqs {
    pub(crate) async fn consume_calls<E: Display, X: Future<Output = Result<Vec<Dispatch>, E>>>(
        &self,
        records: &[SqsMessage],
        pool: Pool,
        time_left: Duration,
        execute: impl Fn(Dispatch, Duration) -> X,
    ) -> SqsBatchResponse {
        let now = Instant::now();
        let batch = Batch {
            sqs: self,
            records,
            pool,
            execute,
            deadline: now + time_left.saturating_sub(TIME_TO_REPORT),
            last_follow_up: now + time_left / PART_FOR_FOLLOW_UPS,
            failed: Mutex::default(),
        };
        tokio::select! {
            _ = join_all((0..records.len()).map(|position| batch.handle(position))) => {}
            // The quick queue's own visibility timeout is as short.
            never = batch.keep_hidden(), if pool != Pool::Quick => match never {},
        }
        response(batch.failed.into_inner().into_iter().map(|position| &records[position]))
    }
}

impl<E, X, F> Batch<'_, F>
where
    E: Display,
    X: Future<Output = Result<Vec<Dispatch>, E>>,
    F: Fn(Dispatch, Duration) -> X,
{
    async fn keep_hidden(&self) -> Infallible {
        loop {
            let failed = self.failed.lock().await;
            let others = self.records.iter().enumerate().filter(|(it, _)| !failed.contains(it));
            let others = Vec::from_iter(others.map(|(_, record)| (record, HIDDEN_SECONDS)));
            self.sqs.hide_or_warn(&others, HIDDEN_AGAIN_AFTER).await;
            drop(failed);
            tokio::time::sleep(HIDDEN_AGAIN_AFTER).await;
        }
    }

    async fn handle(&self, position: usize) {
        let record = &self.records[position];
        if self.make_calls(record).await.is_none() {
            let mut failed = self.failed.lock().await;
            failed.insert(position);
            self.sqs.retry_soon(&[record]).await;
        }
    }

    /// `None` if the record must come again.
    async fn make_calls(&self, record: &SqsMessage) -> Option<()> {
        let body = record.body.as_deref().unwrap_or_default();
        let first = match isolate(None, self.deadline, self.sqs.decode(body).boxed()).await? {
            Message::Dispatch(first) => first,
            Message::Signal { run, signal } => {
                return isolate(Some(run), self.deadline, self.sqs.send(vec![signal.to(run)]))
                    .await;
            }
        };
        let came_before = deliveries(record) > 1;
        match self.pool {
            // It may have run this small function out of memory.
            Pool::Light if came_before || first.pool == Pool::Heavy => {
                self.send(vec![for_larger(first)]).await?
            }
            _ => self.make_chain(first).await?,
        }
        // A crash may have cut off calls that followed from this one, and that have no message. This
        // comes last, or a call that always fails would be copied at each delivery.
        let resend = Vec::from_iter(came_before.then(|| Signal::Resend.to(first.run)));
        isolate(Some(first.run), self.deadline, self.sqs.send(resend)).await
    }

    /// Makes a call and then those that follow from it.
    async fn make_chain(&self, first: Dispatch) -> Option<()> {
        let call = |dispatch| {
            let time = self.deadline.duration_since(Instant::now()).saturating_sub(TIME_TO_RECORD);
            attempt(self.deadline, (self.execute)(dispatch, time)).map(move |next| (dispatch, next))
        };
        let (mut calls, mut sends) =
            (FuturesUnordered::from_iter([call(first)]), FuturesUnordered::new());
        let (run, mut done) = (first.run.to_string(), Some(()));
        loop {
            let for_a_queue = tokio::select! {
                Some(called) = calls.next() => match called {
                    (_, Ok(next)) => {
                        let (here, elsewhere) = next.into_iter().partition::<Vec<_>, _>(|it| self.takes(it));
                        calls.extend(here.into_iter().map(call));
                        elsewhere
                    }
                    (failed, Err(error)) if self.pool == Pool::Light => {
                        tracing::warn!(run, error, "a call goes to a larger worker");
                        vec![for_larger(failed)]
                    }
                    (failed, Err(error)) => {
                        tracing::error!(run, error, "a call failed, and will come again");
                        if failed == first {
                            return None;
                        }
                        // A follow-up call has no message that could come again, so it gets one.
                        vec![failed]
                    }
                },
                Some(sent) = sends.next() => {
                    done = done.and(sent);
                    continue;
                }
                else => return done,
            };
            sends.push(self.send(for_a_queue));
        }
    }

    /// A large function does not wait for a light call, since that costs eight times as much.
    fn takes(&self, follow_up: &Dispatch) -> bool {
        Instant::now() < self.last_follow_up && [self.pool, Pool::Quick].contains(&follow_up.pool)
    }

    async fn send(&self, calls: Vec<Dispatch>) -> Option<()> {
        let (run, envelopes) = (calls.first().map(|it| it.run), calls.iter().map(|it| it.after(0)));
        isolate(run, self.deadline, self.sqs.send(envelopes.collect())).await
    }
}

fn for_larger(dispatch: Dispatch) -> Dispatch {
    match dispatch.pool {
        Pool::Light => Dispatch { pool: Pool::Heavy, ..dispatch },
        Pool::Quick | Pool::Heavy => dispatch,
    }
}
