//! The port through which calls reach the outside.

use std::time::Duration;

use async_trait::async_trait;

use crate::{
    Call, Failure, Live, Millis, Namespace, Outcome, Spent, TaskId, Tokens, Trace, Unknown,
};

#[async_trait]
pub trait Executor: Send + Sync {
    /// Tries once: the engine owns retries. The future is dropped when `request.time_left` is up.
    async fn call(&self, request: &Request) -> Reply;

    /// In US dollars, if the request goes through a connection that has a price.
    fn connection_price(&self, request: &Request) -> Option<f64>;

    /// Whether a script answers in place of every model.
    fn is_scripted(&self) -> bool {
        false
    }
}

/// Has no `Debug`, because the call holds secrets.
pub struct Request {
    pub call: Call,
    pub task: TaskId,
    pub namespace: Namespace,
    /// The same for every attempt of the task.
    pub idempotency_key: String,
    /// When the attempt began.
    pub started: Millis,
    /// The trace context to send, so that the other side's spans join the trace.
    pub trace: Option<Trace>,
    pub time_left: Duration,
    /// The most bytes of a reply that may be read.
    pub reply_limit: usize,
    /// Set for a model call whose text may be shown as it is written.
    pub live: Option<Box<Live>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub outcome: Outcome,
    pub spent: Spent,
}

impl Reply {
    pub fn not_called(outcome: impl Into<Outcome>) -> Self {
        Self { outcome: outcome.into(), spent: Spent::NotCalled }
    }

    pub fn unanswered(failure: Failure) -> Self {
        let spent =
            if failure.is_in_doubt() { Spent::Unknown(Unknown::NoReply) } else { Spent::Refused };
        Self { outcome: failure.into(), spent }
    }

    /// From a service that counts no tokens.
    pub fn answered(outcome: impl Into<Outcome>) -> Self {
        Self { outcome: outcome.into(), spent: Spent::Known(Tokens::default()) }
    }
}
