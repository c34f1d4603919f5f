//! Runs in the shapes that others read. Each is a pure function of a run.

pub mod a2a;
mod a2a_output;
mod answer;
mod approval;
mod asks;
mod child;
mod conductor;
pub mod sdk;
mod summary;
mod turn;

pub use answer::{Sight, answer_text};
pub use approval::ApprovalView;
pub use asks::{Asks, is_approval, questions};
pub use child::child_outcome;
pub(crate) use child::ended_outcome;
pub use conductor::{RunView, TaskView};
pub(crate) use summary::summary;
pub use turn::{message_text, turn_record};
