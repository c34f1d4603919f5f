//! What the handlers need from the world. Each back end implements these, and passes `contract`.

mod evaluator;
mod executor;
mod index;
mod message;
mod observer;
mod queues;
mod store;

use std::sync::Arc;

use async_trait::async_trait;
use secrecy::SecretString;

pub use evaluator::{Evaluator, HelperProcesses};
pub use executor::{Action, Executor, Request};
pub use index::{Comparison, Field, Index, Page, Search, Summary, Term};
pub use message::{Dispatch, Message, Signal};
pub use observer::Observer;
pub use queues::{Backlog, Envelope, Queues};
pub use store::{Board, Claim, Claims, Document, Documents, Log, Offer, Wake, Written, claim_key};

/// A port could not do what was asked, or cannot tell whether it did. Asking again is safe.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PortError(String);

impl PortError {
    /// `doing` reads as in "appending to the log".
    pub fn new(doing: &str, cause: impl std::fmt::Display) -> Self {
        Self(format!("{doing}: {cause}"))
    }
}

pub type PortResult<T> = Result<T, PortError>;

#[async_trait]
pub trait Secrets: Send + Sync {
    /// `name` is spelt as a variable: `OPENAI_API_KEY`, or `CONVOKE_SECRET_TOKEN` for
    /// `${workflow.secrets.TOKEN}`. An empty value counts as none.
    async fn get(&self, name: &str) -> PortResult<Option<SecretString>>;

    /// Tells a user how to supply `name` here, as in "set OPENAI_API_KEY in the environment".
    fn cure(&self, name: &str) -> String;
}

/// Everything that differs between a laptop and AWS.
#[derive(Clone)]
pub struct Backend {
    pub log: Arc<dyn Log>,
    pub wake: Arc<dyn Wake>,
    pub claims: Arc<dyn Claims>,
    pub documents: Arc<dyn Documents>,
    pub board: Arc<dyn Board>,
    pub index: Arc<dyn Index>,
    pub queues: Arc<dyn Queues>,
    pub secrets: Arc<dyn Secrets>,
}
