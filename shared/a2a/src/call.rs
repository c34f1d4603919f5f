//! What a client can ask of an agent.

use crate::Message;

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "one call lives at a time")]
pub enum Call {
    Send {
        message: Message,
        /// Answer only once the task is terminal or interrupted. True unless the caller says no.
        blocking: bool,
        history_length: Option<usize>,
    },
    Get {
        id: String,
        history_length: Option<usize>,
    },
    Cancel {
        id: String,
    },
}
