//! Workflows as A2A agents, and their runs as tasks.

mod callbacks;
mod conversation;
mod exchange;
mod follow;
mod input;
mod list;
mod live_artifact;
mod push;
mod send;

pub use callbacks::Callbacks;
pub use conversation::TurnView;
pub use exchange::{Exchange, Peer};
pub use follow::Follower;
