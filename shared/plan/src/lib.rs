//! Turns Conductor definitions, YAML flows and SDK agents into validated plans.
//!
//! `compile` builds the graph and fails only where there is none to build; `lint` adds the checks
//! that a new definition must pass. A stored one is only compiled, so a stricter release of
//! Convoke breaks no open run.

mod agent;
mod compile;
mod defaults;
mod fields;
mod flow;
mod limits;
mod lint;
pub mod models;
mod node;
mod outline;
mod plan;
mod problem;
mod rules;
mod schema;
pub mod sdk;
mod steps;
mod task_def;
mod task_kind;
#[cfg(test)]
mod tests;
mod type_names;
mod wait;

pub use agent::{Agent, Function, Handoff, Operation, Preset, Tool, ToolSource};
pub use defaults::{task_def_with_defaults, workflow_with_defaults};
pub use flow::{flow_definition, flow_schema, flow_text, read_yaml_list};
pub use limits::{Limits, check_value_count, footprint};
pub use node::{
    Branch, Goto, Kind, Loop, Members, Node, NodeId, Selector, StepOptions, Switch,
    names_local_agent,
};
pub use outline::{Arrow, Covers, Outline, Shape, Way};
pub use plan::Plan;
pub use problem::{Problem, Problems};
pub use rules::{Act, Approval, Budget, Endpoint, Hook, Judge, Phase, Rules};
pub use schema::{Schema, unflag_bounds};
pub use steps::{FanOut, Lane, Lanes, Need, OnQuestion, Program, Repeat, StepType};
pub use task_def::{OnDoubt, OnTimeout, Policy, Rate, TaskDefs, Timeouts, check_task_def};
pub use task_kind::{
    CallKind, Form, OnFork, OnReplay, Payment, Retries, SecretUse, TaskKind, Traits,
};
pub use type_names::is_system_type;
pub use wait::{WaitFor, span};

/// Milliseconds since the Unix epoch, or a span of them.
type Millis = u64;
