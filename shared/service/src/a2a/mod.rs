//! Workflows as A2A agents, and their runs as tasks.

mod callbacks;
mod exchange;
mod follow;
mod input;
mod list;
mod push;
mod send;

pub use callbacks::Callbacks;
pub use exchange::{Exchange, Peer};
pub use follow::Follower;
