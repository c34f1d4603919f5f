//! Messages for brokers outside Convoke: those of EVENT tasks, and notices for an event bus.

use convoke_calls::Failure;
use convoke_calls::Request;
use convoke_calls::event::{BusEvent, SqsMessage};
use serde_json::Value;

#[derive(Default)]
pub(crate) struct Brokers {
    #[cfg(feature = "aws")]
    sqs: crate::aws::Sqs,
    #[cfg(feature = "aws")]
    buses: crate::aws::Buses,
}

#[cfg(feature = "aws")]
impl Brokers {
    pub async fn put(&self, event: &BusEvent) -> Result<Value, Failure> {
        self.buses.put(event).await.map(|()| Value::Null)
    }

    pub async fn send(&self, message: &SqsMessage, request: &Request) -> Result<Value, Failure> {
        self.sqs.send(message, request).await.map(|()| message.output())
    }
}

#[cfg(not(feature = "aws"))]
impl Brokers {
    pub async fn put(&self, _: &BusEvent) -> Result<Value, Failure> {
        Err(Failure::terminal(
            "this build cannot reach EventBridge; build Convoke with `--features aws`",
        ))
    }

    pub async fn send(&self, _: &SqsMessage, _: &Request) -> Result<Value, Failure> {
        Err(Failure::terminal(
            "this build cannot publish to SQS; build Convoke with `--features aws`",
        ))
    }
}
