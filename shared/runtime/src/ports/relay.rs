//! Carries a model's text from its worker to listeners in other processes. It is never the only copy.

use async_trait::async_trait;
use convoke_engine::{CallNo, RunId};

use super::PortResult;

#[async_trait]
pub trait Relay: Send + Sync {
    /// Adds a piece of a call's text, which begins at this byte. It is kept for an hour at least.
    async fn add(&self, run: RunId, call: CallNo, offset: usize, piece: &str) -> PortResult<()>;

    /// The pieces from `offset` on, which is where one begins, up to the first gap.
    async fn since(&self, run: RunId, call: CallNo, offset: usize) -> PortResult<String>;

    async fn erase(&self, run: RunId) -> PortResult<()>;
}
