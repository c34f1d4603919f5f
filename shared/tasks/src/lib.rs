//! Outside calls: agents, models, HTTP, MCP and events.

mod agent;
#[cfg(feature = "aws")]
mod aws;
mod aws_services;
mod calls;
mod connections;
mod http;
mod mcp;
mod model;
mod net;
mod settings;
#[cfg(feature = "aws")]
mod sigv4;
#[cfg(test)]
mod tests;
mod webhook;

pub use calls::Calls;
pub use model::ModelScript;
pub use net::plain_client;
pub use settings::{Confinement, OwnServer, Settings, SetupError};
