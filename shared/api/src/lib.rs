//! Conductor's REST and agent APIs, the A2A server, AG-UI and the MCP server. They only translate to the service.
//!
//! `table` lists every route. `dispatch` serves that list, and `openapi` describes it.

mod a2a;
mod access;
mod ag_ui;
mod agents;
mod body;
mod context;
mod cors;
mod dispatch;
mod events;
mod fault;
mod intake;
mod mcp;
mod oidc;
mod openapi;
mod query;
mod reply;
mod rest;
mod route;
mod settings;
mod table;
#[cfg(test)]
mod tests;

/// What the console shares with the API, so that one set of rules guards both.
pub mod gate {
    pub use crate::access::{Access, admit_caller, authority, check_scope, header};
    pub use crate::dispatch::carry_out;
    pub use crate::fault::{Answer, Fault};
    pub use crate::intake::{discard, receive};
}

pub use dispatch::router;
pub use mcp::serve_stdio as serve_mcp_on_stdio;
pub use oidc::Oidc;
pub use settings::Settings;
