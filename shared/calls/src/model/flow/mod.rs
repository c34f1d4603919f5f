//! The JSON of a flow's model call: an `llm_call` step, or an agent's turn or summary.

mod entry;
mod request;
mod turn;

pub use entry::Entry;
pub use request::{FlowRequest, OfferedTool, Purpose};
pub use turn::Turn;
pub(super) use turn::{output, too_long};
