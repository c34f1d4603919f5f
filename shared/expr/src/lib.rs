//! References, jq and JavaScript, and the limits that they run under.

mod history;
mod job;
mod jq;
mod limits;
mod path;
mod sandbox;
mod script;
mod template;
#[cfg(test)]
mod tests;
mod weigh;

pub use history::reads_history;
pub use job::{Fault, Job, Language, check_syntax, evaluate, jq_reads};
pub use limits::SandboxLimits;
pub use sandbox::{Sandbox, serve_if_helper};
pub use template::{
    PREVIOUS, Reference, Resolved, STEP_FIELDS, Scope, SecretSite, Template, fill_secrets,
    percent_encode,
};
pub use weigh::{snug_copy, weigh};
