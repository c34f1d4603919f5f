//! Messages between handlers. Any may be lost, repeated, late or out of order.

use async_trait::async_trait;
use convoke_engine::Millis;

use super::PortResult;
use crate::Message;

#[derive(Clone, Debug)]
pub struct Envelope {
    pub message: Message,
    /// The least time until delivery; never over five minutes.
    pub delay: Millis,
}

#[async_trait]
pub trait Queues: Send + Sync {
    /// Signals go to `Runtime::orchestrate`, grouped by run where possible, and dispatches to
    /// `Runtime::execute`. A message may be of any size.
    async fn send(&self, envelopes: Vec<Envelope>) -> PortResult<()>;
}
