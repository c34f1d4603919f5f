//! What workers and people do to single tasks.

mod polling;
mod tasks;

pub use polling::{Poll, Polling};
pub use tasks::Tasks;
