//! AGENT, GET_AGENT_CARD and CANCEL_AGENT. Their outputs have the shapes of A2A 0.3.

mod reply;
mod request;
mod step;
mod tool;

pub use reply::{AgentReply, cancel_output, card_output};
pub use request::{Action, Address, AgentCall, CancelAgent};
pub use step::{question, remote_task, step_output};
pub use tool::{is_question, tool_output};
