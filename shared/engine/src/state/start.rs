//! What a run begins with.

use std::collections::BTreeMap;

use convoke_calls::{Millis, RunStatus, TaskId, Trace};
use serde::{Deserialize, Serialize};

use crate::state::{Inheritance, Input, Json, OwnRules, ThreadLink, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub name: String,
    pub version: u32,
    /// The hash of the definition.
    pub definition: String,
    /// The definition itself, if it is not registered. Here it is erased with the run.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<Json>,
    /// The hash of the set of definitions and TaskDefs that names resolve in.
    pub release: String,
    pub input: Input,
    pub variables: Json,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Millis>,
    #[serde(skip_serializing_if = "is_default")]
    pub correlation_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: u8,
    #[serde(skip_serializing_if = "is_default")]
    pub task_to_domain: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<TaskId>,
    /// The first attempt of the task that started this run. It distinguishes a repeated start from
    /// a start by another task.
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Option<TaskId>,
    #[serde(skip_serializing_if = "is_default")]
    pub depth: u32,
    /// It is the only run that its origin's run starts without waiting for it. It has that run's
    /// depth, and retention takes it for a root.
    #[serde(skip_serializing_if = "is_default")]
    pub is_successor: bool,
    /// What the run inherits, before its own rules narrow that.
    #[serde(rename = "mandate")]
    pub inheritance: Inheritance,
    #[serde(rename = "terms", skip_serializing_if = "is_default")]
    pub own_rules: OwnRules,
    /// A run that it may wait for, at any depth, has a step with an `undo`.
    #[serde(skip_serializing_if = "is_default")]
    pub children_may_undo: bool,
    /// Likewise, for a step with `stream: true`.
    #[serde(skip_serializing_if = "is_default")]
    pub children_may_stream: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub thread: Option<ThreadLink>,
    /// The A2A caller whose task it is.
    #[serde(skip_serializing_if = "is_default")]
    pub client: Option<String>,
    /// The task of another run at which this one was forked.
    #[serde(skip_serializing_if = "is_default")]
    pub forked_from: Option<TaskId>,
    /// `None` if it is not traced.
    #[serde(skip_serializing_if = "is_default")]
    pub trace: Option<Trace>,
    #[serde(skip_serializing_if = "is_default")]
    pub listeners: Vec<Listener>,
    /// The keys of its context that totals of cost are kept for.
    #[serde(skip_serializing_if = "is_default")]
    pub cost_labels: Vec<String>,
}

/// A `[notify]` entry to notify when the run ends. Its address is read from the settings then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listener {
    pub name: String,
    /// The final statuses to notify it of. Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub statuses: Vec<RunStatus>,
}
