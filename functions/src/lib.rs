//! What the Lambda functions share.
//!
//! Lambda freezes a process between invocations, so nothing here spawns a task: all work is done
//! before its invocation answers.

mod gateway;
mod memory;
mod renewed;
mod stack;
mod sweeper;
#[cfg(test)]
mod tests;
mod valid_configs;
mod worker;

pub use gateway::Gateway;
pub use memory::Kind;
pub use stack::{Stack, start};
pub use sweeper::Sweeper;
pub use worker::Worker;
