//! Messages between handlers. Any may be lost, repeated, late or out of order.

use async_trait::async_trait;
use convoke_engine::Millis;

use super::PortResult;
use super::message::Message;

#[derive(Clone, Debug)]
pub struct Envelope {
    pub message: Message,
    /// The least time until delivery; never over five minutes.
    pub delay: Millis,
}

/// Counts that may lag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backlog {
    pub queue: &'static str,
    pub waiting: u64,
    pub in_flight: u64,
    /// Those that failed every delivery.
    pub dead: u64,
}

/// How many functions can run at once.
#[derive(Clone, Copy, Debug)]
pub struct Concurrency {
    /// What the account has, and has not reserved for others.
    pub quota: u32,
    /// The most that each queue drives.
    pub cap: Option<u32>,
    pub queues: u32,
    /// Those of `queues` whose invocations may last for minutes.
    pub slow_queues: u32,
}

#[async_trait]
pub trait Queues: Send + Sync {
    /// Signals go to `Orchestrator::orchestrate`, grouped by run where possible, and dispatches to
    /// `Worker::execute`. A message may be of any size.
    async fn send(&self, envelopes: Vec<Envelope>) -> PortResult<()>;

    /// Of the queues that outlive a process.
    async fn backlogs(&self) -> PortResult<Vec<Backlog>> {
        Ok(Vec::new())
    }

    /// `None` where no functions consume them.
    async fn concurrency(&self) -> PortResult<Option<Concurrency>> {
        Ok(None)
    }

    /// Begins to move dead letters back to their queues, and gives those queues' backlogs.
    async fn redrive(&self) -> PortResult<Vec<Backlog>> {
        Ok(Vec::new())
    }
}
