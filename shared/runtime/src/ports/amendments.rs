//! Documents that many processes change at once. A change is added to a list beside the document, in
//! one atomic write that cannot conflict, and readers apply the list in its order.

use async_trait::async_trait;

use super::{Document, PortResult};

pub struct Amended {
    pub document: Document,
    /// Oldest first. They are not in the document's body yet.
    pub changes: Vec<Vec<u8>>,
}

/// The keys are those of `Documents`, whose `delete` takes the changes too.
#[async_trait]
pub trait Amendments: Send + Sync {
    async fn amended(&self, key: &str) -> PortResult<Option<Amended>>;

    /// Gives the document as it was with `change` as its last, or `None` if that can no longer be
    /// read. `first` is the body of a document that is new. The change may be added twice.
    async fn amend(
        &self,
        key: &str,
        first: Vec<u8>,
        change: Vec<u8>,
    ) -> PortResult<Option<Amended>>;

    /// Replaces version `expected` and its first `changes` with `body`, unless another writer has.
    async fn fold(&self, key: &str, expected: u64, changes: usize, body: Vec<u8>)
    -> PortResult<()>;
}
