//! The calls that need AWS's SDK: EVENT tasks, notices for an event bus, and Lambda functions.

use convoke_calls::Failure;
use convoke_calls::Request;
use convoke_calls::event::{BusEvent, SqsMessage};
use convoke_calls::function::Invocation;
use serde_json::Value;

use crate::net::ReplyLimit;

#[derive(Default)]
pub(crate) struct AwsServices {
    #[cfg(feature = "aws")]
    sqs: crate::aws::Sqs,
    #[cfg(feature = "aws")]
    buses: crate::aws::Buses,
    #[cfg(feature = "aws")]
    functions: crate::aws::Functions,
}

#[cfg(feature = "aws")]
impl AwsServices {
    pub async fn put(&self, event: &BusEvent) -> Result<Value, Failure> {
        self.buses.put(event).await.map(|()| Value::Null)
    }

    pub async fn send(&self, message: &SqsMessage, request: &Request) -> Result<Value, Failure> {
        self.sqs.send(message, request).await.map(|()| message.output())
    }

    pub async fn invoke(
        &self,
        call: &Invocation,
        key: &str,
        limit: ReplyLimit,
    ) -> Result<Value, Failure> {
        self.functions.invoke(call, key, limit).await
    }
}

#[cfg(not(feature = "aws"))]
impl AwsServices {
    pub async fn put(&self, _: &BusEvent) -> Result<Value, Failure> {
        Err(cannot("reach EventBridge"))
    }

    pub async fn send(&self, _: &SqsMessage, _: &Request) -> Result<Value, Failure> {
        Err(cannot("publish to SQS"))
    }

    pub async fn invoke(&self, _: &Invocation, _: &str, _: ReplyLimit) -> Result<Value, Failure> {
        Err(cannot("invoke a Lambda function"))
    }
}

#[cfg(not(feature = "aws"))]
fn cannot(what: &str) -> Failure {
    Failure::terminal(format!("this build cannot {what}; build Convoke with `--features aws`"))
}
