//! Conductor's agent API, which the agents of its SDKs run through.

pub(crate) mod definitions;
pub(crate) mod executions;
mod request;
pub(crate) mod start;
pub(crate) mod status;
pub(crate) mod stream;
