//! What the handlers need from the world. Each back end implements these, and passes `contract`.

mod amendments;
mod cost;
mod evaluator;
mod index;
mod message;
mod observer;
mod queues;
mod relay;
mod store;

use std::sync::Arc;

pub use amendments::{Amended, Amendments};
pub use convoke_calls::{Executor, PortError, PortResult, Secrets};
pub use cost::{Cost, CostGroup, has_label};
pub use evaluator::{Evaluator, HelperProcesses};
pub use index::{Comparison, Field, Index, Page, Search, Summary, Term, has_text};
pub use message::{Dispatch, Message, Pool, Signal};
pub use observer::Observer;
pub use queues::{Backlog, Concurrency, Envelope, Queues};
pub use relay::Relay;
pub use store::{
    Board, Claim, Claims, Document, Documents, Log, LogPage, Offer, Wake, Written, claim_key,
};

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
    /// `None` where one process has all the workers and listeners.
    pub relay: Option<Arc<dyn Relay>>,
    /// `None` where one process makes all changes, and can gather them itself.
    pub amendments: Option<Arc<dyn Amendments>>,
}
