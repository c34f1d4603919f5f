//! Messages on SQS: signals on a FIFO queue grouped by run, delayed signals on a standard queue, and
//! dispatches on one for each pool. Another holds events from outside Convoke.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_lambda_events::sqs::SqsMessage;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{
    ChangeMessageVisibilityBatchRequestEntry as Hiding, SendMessageBatchRequestEntry as Entry,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use convoke_runtime::ports::{Backlog, Concurrency, Envelope, PortError, PortResult, Queues};
use convoke_runtime::{Dispatch, Message, Pool, Signal};

use crate::aws::Names;
use crate::bodies::{Bodies, Stored, TRANSIENT};
use crate::concurrency::Quota;
use crate::requests::{concurrently, failed, in_batches, token};

pub(crate) const CALLS: &str = "calls";
pub(crate) const QUICK: &str = "quick";
pub(crate) const HEAVY: &str = "heavy";
pub(crate) const EVENTS: &str = "events";
const SENDING: &str = "sending messages";
const MOST_IN_A_BATCH: usize = 10;
/// Starts a message that is only the key of an object. Base64 has no colon.
const OBJECT_MARK: &str = "s3:";

pub(crate) struct Sqs {
    pub client: Client,
    bodies: Bodies,
    results: String,
    timers: String,
    calls: String,
    quick: String,
    heavy: String,
    events: String,
    quota: Quota,
}

impl Sqs {
    pub fn new(config: &SdkConfig, names: &Names, bodies: Bodies) -> Self {
        Self {
            client: Client::new(config),
            bodies,
            results: names.results_queue.clone(),
            timers: names.timers_queue.clone(),
            calls: names.calls_queue.clone(),
            quick: names.quick_queue.clone(),
            heavy: names.heavy_queue.clone(),
            quota: Quota::new(config, names.cap),
            events: names.events_queue.clone(),
        }
    }

    /// Each queue's name for people, and its URL.
    pub fn all(&self) -> [(&'static str, &str); 6] {
        [
            ("results", &self.results),
            ("timers", &self.timers),
            (CALLS, &self.calls),
            (QUICK, &self.quick),
            (HEAVY, &self.heavy),
            (EVENTS, &self.events),
        ]
    }

    /// The queue that a record came from.
    pub fn source(&self, record: &SqsMessage) -> Option<(&'static str, &str)> {
        let name = record.event_source_arn.as_deref()?.rsplit(':').next();
        self.all().into_iter().find(|(_, url)| url.rsplit('/').next() == name)
    }

    /// Compressed JSON in Base64, since SQS refuses some characters.
    async fn encode(&self, message: &Message) -> PortResult<String> {
        let json = serde_json::to_vec(message).map_err(failed(SENDING))?;
        let (Message::Signal { run, .. } | Message::Dispatch(Dispatch { run, .. })) = message;
        Ok(match self.bodies.store(&format!("{TRANSIENT}{run}/"), &json).await? {
            Stored::Inline(compressed) => BASE64_STANDARD.encode(compressed),
            Stored::Object(key) => format!("{OBJECT_MARK}{key}"),
        })
    }

    pub async fn decode(&self, body: &str) -> PortResult<Message> {
        let doing = "decoding a message";
        let stored = match body.strip_prefix(OBJECT_MARK) {
            Some(key) => Stored::Object(key.to_owned()),
            None => Stored::Inline(BASE64_STANDARD.decode(body).map_err(failed(doing))?),
        };
        let run = || body.split('/').nth(1)?.parse().ok();
        match self.bodies.try_load(stored).await? {
            Some(json) => serde_json::from_slice(&json).map_err(failed(doing)),
            // Its run was erased. If not, that run can ask again for what it is owed.
            None => Ok(Signal::Resend.to(run().ok_or_else(|| self.bodies.gone())?).message),
        }
    }

    /// The queue's URL, and the entry for it.
    async fn to_entry(&self, Envelope { message, delay }: Envelope) -> PortResult<(&str, Entry)> {
        let id = token();
        let entry = Entry::builder().id(&id).message_body(self.encode(&message).await?);
        let seconds = i32::try_from(delay.div_ceil(1000)).map_err(failed(SENDING))?;
        let (queue, entry) = match message {
            // The id is new for each send, or SQS would drop a re-send as a duplicate.
            Message::Signal { run, .. } if delay == 0 => (
                &self.results,
                entry.message_group_id(run.to_string()).message_deduplication_id(id),
            ),
            Message::Signal { .. } => (&self.timers, entry.delay_seconds(seconds)),
            Message::Dispatch(Dispatch { pool, .. }) => {
                let queue = match pool {
                    Pool::Quick => &self.quick,
                    Pool::Light => &self.calls,
                    Pool::Heavy => &self.heavy,
                };
                (queue, entry.delay_seconds(seconds))
            }
        };
        Ok((queue, entry.build().map_err(failed(SENDING))?))
    }

    /// Returns the entries to retry. SQS reports success for a batch even if every entry failed.
    async fn send_batch(&self, queue: &str, mut entries: Vec<Entry>) -> PortResult<Vec<Entry>> {
        let batch = self.client.send_message_batch().queue_url(queue);
        let reply =
            batch.set_entries(Some(entries.clone())).send().await.map_err(failed(SENDING))?;
        if let Some(fault) = reply.failed.iter().find(|failure| failure.sender_fault) {
            let cause = format!("{}: {}", fault.code, fault.message().unwrap_or_default());
            return Err(PortError::new(SENDING, cause));
        }
        entries.retain(|entry| reply.successful.iter().all(|sent| sent.id != entry.id));
        Ok(entries)
    }

    /// Has records of one batch come again after so many seconds each, unless they are deleted first.
    pub async fn hide(&self, records: &[(&SqsMessage, i32)]) -> PortResult<()> {
        let doing = "scheduling a message's next delivery";
        let Some((first, _)) = records.first() else { return Ok(()) };
        let foreign = || PortError::new(doing, "its queue is not the stack's");
        let (_, queue) = self.source(first).ok_or_else(foreign)?;
        let mut change = self.client.change_message_visibility_batch().queue_url(queue);
        for (record, seconds) in records {
            let entry = Hiding::builder().id(token()).visibility_timeout(*seconds);
            let entry = entry.set_receipt_handle(record.receipt_handle.clone()).build();
            change = change.entries(entry.map_err(failed(doing))?);
        }
        match change.send().await.map_err(failed(doing))?.failed.first() {
            Some(fault) => Err(PortError::new(doing, &fault.code)),
            None => Ok(()),
        }
    }
}

#[async_trait]
impl Queues for Sqs {
    async fn send(&self, envelopes: Vec<Envelope>) -> PortResult<()> {
        let mut by_queue = BTreeMap::<_, Vec<_>>::new();
        for (queue, entry) in
            concurrently(envelopes.into_iter().map(|one| self.to_entry(one))).await?
        {
            by_queue.entry(queue).or_default().push(entry);
        }
        let sends = by_queue.into_iter().map(|(queue, entries)| {
            in_batches(SENDING, entries, MOST_IN_A_BATCH, move |batch| {
                self.send_batch(queue, batch)
            })
        });
        concurrently(sends).await.map(drop)
    }

    async fn backlogs(&self) -> PortResult<Vec<Backlog>> {
        concurrently(self.all().map(|(name, url)| self.backlog(name, url))).await
    }

    async fn concurrency(&self) -> PortResult<Option<Concurrency>> {
        self.quota.read(self.all().len() as u32).await.map(Some)
    }

    async fn redrive(&self) -> PortResult<Vec<Backlog>> {
        let redriven =
            concurrently(self.all().map(|(name, url)| self.redrive_to(name, url))).await?;
        Ok(redriven.into_iter().filter(|backlog| backlog.dead > 0).collect())
    }
}
