//! How full the queues are, and moving dead letters back to them.

use std::collections::HashMap;

use aws_sdk_sqs::types::QueueAttributeName::{
    self, ApproximateNumberOfMessages, ApproximateNumberOfMessagesNotVisible, QueueArn,
    RedrivePolicy,
};
use convoke_runtime::ports::{Backlog, PortError, PortResult};
use serde_json::Value;

use crate::queues::{HEAVY, QUICK, Sqs};
use crate::requests::failed;

const READING: &str = "reading a queue's attributes";

struct Attributes(HashMap<QueueAttributeName, String>);

impl Attributes {
    fn text(&self, name: &QueueAttributeName) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    fn count(&self, name: &QueueAttributeName) -> u64 {
        self.text(name).parse().unwrap_or(0)
    }
}

impl Sqs {
    pub async fn backlog(&self, queue: &'static str, url: &str) -> PortResult<Backlog> {
        let (live, dead) = self.with_dead_letters(url).await?;
        Ok(backlog(queue, &live, &dead))
    }

    /// SQS moves them in the background.
    pub async fn redrive_to(&self, queue: &'static str, url: &str) -> PortResult<Backlog> {
        let (live, dead) = self.with_dead_letters(url).await?;
        let found = backlog(queue, &live, &dead);
        if found.dead > 0 {
            let start = self.client.start_message_move_task().source_arn(dead.text(&QueueArn));
            let start = start.destination_arn(live.text(&QueueArn));
            start.send().await.map_err(failed("redriving dead letters"))?;
        }
        Ok(found)
    }

    async fn with_dead_letters(&self, url: &str) -> PortResult<(Attributes, Attributes)> {
        let live = self.attributes(url).await?;
        let policy: Value = serde_json::from_str(live.text(&RedrivePolicy)).unwrap_or_default();
        let name = policy["deadLetterTargetArn"].as_str().and_then(|arn| arn.rsplit(':').next());
        // A dead-letter queue is always in its queue's account and region.
        let Some(((account, _), name)) = url.rsplit_once('/').zip(name) else {
            return Err(PortError::new(READING, format!("{url} has no dead-letter queue")));
        };
        Ok((live, self.attributes(&format!("{account}/{name}")).await?))
    }

    async fn attributes(&self, url: &str) -> PortResult<Attributes> {
        let read = self.client.get_queue_attributes().queue_url(url);
        let reply = read.attribute_names(QueueAttributeName::All).send().await;
        Ok(Attributes(reply.map_err(failed(READING))?.attributes.unwrap_or_default()))
    }
}

fn backlog(queue: &'static str, live: &Attributes, dead: &Attributes) -> Backlog {
    Backlog {
        queue,
        waiting: live.count(&ApproximateNumberOfMessages),
        in_flight: live.count(&ApproximateNumberOfMessagesNotVisible),
        // All pools share the dead letters of `calls`, whose worker makes a redriven call itself
        // unless it is a heavy one.
        dead: if [QUICK, HEAVY].contains(&queue) {
            0
        } else {
            dead.count(&ApproximateNumberOfMessages)
        },
    }
}
