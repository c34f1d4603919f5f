//! The pure core: events, fold and decide. It has no I/O and no clock.
//!
//! A [`Run`] is the fold of its [`Event`]s. A [`Decision`] takes news and commands, moves the run
//! as far as it can go, and gives the events to commit and the [`Effect`]s to send after that.

mod attempt;
mod chat_history;
mod control;
mod decision;
mod ending;
mod event;
mod fold;
mod id;
mod news;
mod nodes;
mod outcome;
mod owed;
mod rewind;
mod run;
mod schedule;
mod scope;
mod status;
mod task;
#[cfg(test)]
mod tests;
mod timeouts;
mod updates;

pub use chat_history::{chat_history, continued_exchanges};
pub use control::{Refusal, Rerun};
pub use decision::{Context, Decided, Decision, Question};
pub use ending::failure_run_id;
pub use event::{Event, LogLine, Start, Step};
pub use fold::Corrupt;
pub use id::{BadId, CallNo, Millis, RunId, TaskId, TaskNo};
pub use nodes::as_count;
pub use nodes::delegation::ROUND;
pub use outcome::{Failure, Follow, Outcome};
pub use owed::Effect;
pub use run::{Call, Run};
pub use status::{RunStatus, TaskStatus};
pub use task::{Delegation, Hold, Task};
pub use updates::Update;

/// Data that events and state share rather than copy.
pub type Json = std::sync::Arc<serde_json::Value>;

fn empty() -> Json {
    Json::new(serde_json::Map::new().into())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
