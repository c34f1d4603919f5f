//! Carries a model's text from its worker to listeners in other processes. It is never the only copy.

use async_trait::async_trait;

use super::PortResult;

#[async_trait]
pub trait Relay: Send + Sync {
    /// Adds a piece of the text under `key`, which begins at this byte. It is kept for an hour at least.
    async fn add(&self, key: &str, offset: usize, piece: &str) -> PortResult<()>;

    /// The pieces from `offset` on, which is where one begins, up to the first gap.
    async fn since(&self, key: &str, offset: usize) -> PortResult<String>;
}
