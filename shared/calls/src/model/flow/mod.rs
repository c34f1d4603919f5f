//! The JSON of a flow's model call: an `llm_call` step, or one turn of an agent.

mod request;
mod turn;

pub use request::{Entry, FlowRequest, OfferedTool, user_message};
pub use turn::Turn;
pub(super) use turn::output;
