//! Workflows and TaskDefs: checking, registering, releasing and serving them.

mod agent;
mod registration;
mod releases;
mod served;
mod tool;

pub use agent::Agent;
pub(crate) use agent::PROBE_AGENT;
pub use registration::{Checked, Definitions, Version, check_definition};
pub use releases::{Application, Change, Difference, Releases, Rollback};
pub use served::Agents;
pub use tool::{ANSWER_RUN, GET_RUN, Tool};
