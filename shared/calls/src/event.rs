//! Messages for brokers outside Convoke.

use serde_json::Value;

use crate::{Failure, Input};

/// The message of an EVENT task.
pub struct SqsMessage {
    /// A name or a URL.
    pub queue: String,
    pub body: Value,
}

impl SqsMessage {
    /// The task's input is the finished message.
    pub fn read(input: Input) -> Result<Self, Failure> {
        let sink = input.required("sink")?;
        match sink.split_once(':').unwrap_or((&sink, "")) {
            ("sqs", "") => Err(Failure::terminal("the sink names no queue; write sqs:NAME_OR_URL")),
            ("sqs", queue) => Ok(Self { queue: queue.to_owned(), body: input.0.clone() }),
            (broker, _) => Err(Failure::terminal(format!(
                "the sink {broker:?} is not supported; use conductor or sqs:NAME_OR_URL, \
                 or reach the broker with an HTTP task"
            ))),
        }
    }

    pub fn output(&self) -> Value {
        self.body.clone()
    }
}

/// A notice for an EventBridge bus.
pub struct BusEvent {
    pub bus: String,
    pub detail_type: &'static str,
    pub detail: Value,
}
