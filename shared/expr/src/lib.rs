//! References, jq and JavaScript, and the limits that they run under.

mod history;
mod job;
mod path;
mod sandbox;
mod template;

pub use history::reads_history;
pub use job::{Fault, Job, Language, check_syntax, evaluate};
pub use sandbox::{Sandbox, SandboxLimits, serve_if_helper};
pub use template::{Reference, Resolved, Scope, SecretSite, Template, fill_secrets};
