//! The ports on SQLite and in-process queues.

mod board;
mod claims;
mod compression;
mod crowd;
mod database;
mod documents;
mod embedded;
mod in_flight;
mod index;
mod line;
mod log;
mod queues;
mod search;
mod secrets;
#[cfg(test)]
mod tests;
mod totals;
mod wake;
mod wiring;

pub use database::{BackupError, OpenError, back_up};
pub use embedded::Embedded;
pub use secrets::Environment;
