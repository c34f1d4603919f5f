//! Starting runs, and telling them what to do.

mod approvals;
mod attention;
mod commands;
mod dry_run;
mod erasure;
mod forks;
mod repeated_calls;
mod starts;
mod threads;
mod tool_calls;

pub use approvals::Approvals;
pub use attention::{Attention, Waiting};
pub use commands::Controls;
pub use dry_run::{DryRuns, TestRequest};
pub use erasure::{Erased, Erasures, Progress};
pub use forks::{ForkRequest, Forks};
pub use repeated_calls::RepeatedCall;
pub use starts::Starts;
pub use threads::{Owner, ThreadView, Threads};
pub use tool_calls::{ToolCalls, ToolRun, ToolState};
