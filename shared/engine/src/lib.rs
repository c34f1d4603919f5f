//! The pure core: events, fold and decide.

mod id;
mod outcome;
mod status;

pub use id::{BadId, CallNo, Millis, RunId, TaskId, TaskNo};
pub use outcome::{Failure, Follow, Outcome};
pub use status::{RunStatus, TaskStatus};
