//! State that spans runs, each kind behind a type of its own.

mod audited_values;
mod busy_ledger;
mod catalog;
mod domains;
mod ledger;
mod live_texts;
mod mcp_sessions;
mod offers;
mod pushes;
mod recorded;
mod relatives;
mod secrets;
mod signature;
mod takers;
mod thread;
mod threads;

pub use audited_values::AuditedValues;
pub use busy_ledger::{Amendable, BusyLedger, Change};
pub use catalog::{Catalog, Entry, Record, Release};
pub(crate) use domains::Route;
pub use domains::queue_name;
pub use ledger::Ledger;
pub use live_texts::{LiveText, LiveTexts};
pub(crate) use mcp_sessions::{KeptSession, McpSessions};
pub use offers::Offers;
pub use pushes::PushConfigs;
pub use recorded::{PricedReply, RecordedReply};
pub(crate) use relatives::Relatives;
pub use secrets::SecretStore;
pub use signature::SigningKey;
pub use thread::{Asker, Thread, ThreadEvent};
pub use threads::Threads;
