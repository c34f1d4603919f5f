//! Requests to the outside, their replies, and what they spent. There is no I/O here.
//!
//! Each kind of [`Call`] has a module, which holds its request, its reply, and the two edges where
//! they meet a task's JSON: `read` makes the request from the input, and `output` or `outcome` makes
//! the output from the reply. An [`Executor`] does what lies between.

pub mod agent;
mod call;
mod cause;
pub mod connection;
pub mod event;
mod executor;
mod file;
pub mod function;
pub mod http;
mod id;
mod input;
pub mod json;
mod live;
pub mod mcp;
pub mod model;
mod namespace;
mod outcome;
mod port;
mod revealed;
mod spent;
mod status;
mod tool_output;
mod trace;
pub mod webhook;

pub use call::Call;
pub use cause::Cause;
pub use executor::{Executor, Reply, Request};
pub use file::read_by_models;
pub use id::{BadId, CallNo, Millis, RunId, TaskId, TaskNo};
pub use input::{Headers, Input, bad_input};
pub use live::{Live, Speaker};
pub use namespace::Namespace;
pub use outcome::{BudgetLevel, Failure, Fate, Follow, Outcome};
pub use port::{PortError, PortResult, Secrets, is_secret_name};
pub use revealed::Revealed;
pub use spent::{Spent, Tokens, Unknown};
pub use status::{RunStatus, TaskStatus};
pub use tool_output::ToolOutput;
pub use trace::Trace;
