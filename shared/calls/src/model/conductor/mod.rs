//! The JSON of Conductor's LLM_CHAT_COMPLETE and LLM_TEXT_COMPLETE.

mod messages;
mod output;
mod request;

pub use messages::History;
pub(super) use output::output;
pub use request::{read_chat, read_text};
