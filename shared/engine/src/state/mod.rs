//! Runs and tasks, and what can be asked of them. The types with `Serialize` are stored: add to
//! them, but never change a meaning.

mod account;
mod context;
mod delegation;
mod index;
mod inheritance;
mod json;
mod kept;
mod lineage;
mod mcp_sessions;
mod pending_call;
mod raise;
mod ruling;
mod run;
mod scheduled;
mod spans;
mod start;
mod task;
mod usage;
mod waiter;

pub use account::{Account, AccountId};
pub use context::RunContext;
pub use delegation::Delegation;
pub(crate) use index::{Index, JoinProgress};
pub(crate) use inheritance::least;
pub use inheritance::{Inheritance, OwnRules};
pub use json::Json;
pub(crate) use json::{empty, is_default, without_nulls};
pub(crate) use kept::KeptPasses;
pub use kept::{KeptResult, KeptResults};
pub use mcp_sessions::McpUse;
pub(crate) use mcp_sessions::OpenSession;
pub use pending_call::{Intent, Order, PendingCall, Recipient, Stage};
pub use raise::Raise;
pub use ruling::{Ruling, Verdict};
pub use run::Run;
pub(crate) use scheduled::FORKED_DEFINITIONS;
pub use scheduled::{Definition, Frame, Role, Scheduled};
pub use start::{Listener, Start};
pub(crate) use task::ITEMS;
pub use task::{Hold, LogLine, Task};
pub use usage::{DAY, Usage};
pub use waiter::{Stance, Tie};
