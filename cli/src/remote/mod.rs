//! The commands that work on a running server, local or deployed, through its REST API.

pub mod approvals;
pub mod chat;
mod client;
pub mod controls;
pub mod cost;
pub mod erase;
pub mod export;
pub mod import;
pub mod keys;
pub mod list;
mod mirror;
pub mod releases;
pub mod show;
pub mod start;
pub mod upkeep;
pub mod watch;

pub use client::{Remote, RemoteArgs, base_url};
