//! What keeps runs going: the three handlers, and all that they stand on.
//!
//! A layer imports only from those before it:
//!
//! 1. [`ports`]: what a back end provides. `contract` tests it.
//! 2. [`base`]: errors, callers, labels and the clock.
//! 3. [`config`]: settings and `convoke.toml`.
//! 4. [`views`]: runs in the shapes that others read.
//! 5. [`stores`]: the catalog, and other state that spans runs.
//! 6. [`runs`]: the only code that locks, loads and appends to a run.
//! 7. [`feed`]: what a tree writes and does, for a listener.
//! 8. [`limits`]: budgets and permits.
//! 9. [`launch`]: starting runs.
//! 10. The handlers: [`Orchestrator`], [`Worker`] and [`Sweeper`].
//! 11. [`Runtime`], which wires them together.

pub mod base;
pub mod config;
#[cfg(feature = "contract")]
pub mod contract;
pub mod feed;
pub mod launch;
pub mod limits;
mod orchestrator;
pub mod ports;
pub mod runs;
mod runtime;
pub mod stores;
mod sweeper;
pub mod views;
mod worker;

pub use base::{Error, Identity, Scope, reveal_invisible};
pub use config::Settings;
pub use convoke_a2a::{A2A_PATH, CONDUCTOR_A2A_PATH};
pub use convoke_calls::json::{with_finite_numbers, without_lone_surrogates};
pub use convoke_engine::{
    Answer, CallNo, Cause, DAY, FAILURE_RUN, Failure, Follow, Hold, Input, Json, LogLine, Millis,
    Namespace, Outcome, Role, Run, RunId, RunStatus, Task, TaskId, TaskNo, TaskStatus, Update,
    Usage,
};
pub use convoke_expr::serve_if_helper;
pub use convoke_plan::models::{Model, Price};
pub use convoke_plan::{
    Budget, CallKind, Form, Limits, Plan, Problem, Problems, TaskDefs, TaskKind, check_task_def,
    check_value_count, flow_definition, flow_schema, flow_text, footprint, names_local_agent,
    read_yaml_list,
};
pub use convoke_plan::{sdk, span};
pub use launch::StartRequest;
pub use orchestrator::Orchestrator;
pub use ports::{Dispatch, Message, Pool, Signal};
pub use runtime::{Parts, Runtime};
pub use stores::Record;
pub use sweeper::{LastSweep, Sweeper};
pub use views::{ApprovalView, RunView, TaskView};
pub use worker::Worker;
