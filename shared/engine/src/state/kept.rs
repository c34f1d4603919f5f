//! The results that a fork keeps from its original.

use std::collections::BTreeMap;

use convoke_calls::{Cause, RunId, TaskStatus};
use convoke_plan::TaskKind;
use serde::{Deserialize, Serialize};

use crate::state::{Json, Scheduled, Task, empty, is_default};

/// By full reference.
pub type KeptResults = BTreeMap<String, KeptResult>;

/// A task as the original had it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptResult {
    kind: TaskKind,
    /// Set for a worker's task.
    #[serde(default, skip_serializing_if = "is_default")]
    queue: Option<String>,
    pub(crate) input: Json,
    pub(crate) output: Json,
    pub(crate) status: TaskStatus,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) cause: Option<Cause>,
    /// Set for a loop, which keeps no result but makes its passes again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) passes: Option<KeptPasses>,
    /// Set for an approval. The later results are kept only if it gets the same answer again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_asked_again: bool,
    /// It came late, or after a step that was undone, so it serves only a task with the same input.
    /// With the status CANCELED, it is a call in doubt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) needs_same_input: bool,
    /// Set for a subflow that runs again. Its new child keeps what stands of this earlier one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) replaces: Option<RunId>,
    /// Set if the fork begins within that child. See `Replaced::from`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) from: Vec<String>,
}

/// An earlier child, whose results a new one keeps.
#[derive(Clone, Debug, PartialEq)]
pub struct Replaced {
    pub run: RunId,
    /// The step to go on from, then the step within its child, and so on. If it is empty, all that
    /// was not undone is kept.
    pub from: Vec<String>,
}

/// The passes that a loop makes without asking its condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeptPasses {
    pub count: usize,
    /// Whether the loop ends after these passes.
    pub are_all: bool,
}

impl KeptResult {
    pub(crate) fn of(task: &Task, kind: TaskKind) -> Self {
        Self {
            kind,
            queue: (kind == TaskKind::Simple).then(|| task.spec.name.clone()),
            input: task.spec.input.clone(),
            output: task.output.clone(),
            status: task.status,
            reason: task.reason.clone(),
            cause: task.cause,
            passes: None,
            is_asked_again: false,
            needs_same_input: false,
            replaces: None,
            from: Vec::new(),
        }
    }

    pub(crate) fn of_loop(task: &Task, passes: KeptPasses) -> Self {
        // A flow's loop needs only to know whether its condition was met.
        let output = if task.kind() == TaskKind::Loop { task.output.clone() } else { empty() };
        Self { output, passes: Some(passes), ..Self::of(task, task.kind()) }
    }

    pub(crate) fn of_approval(task: &Task) -> Self {
        Self { is_asked_again: true, ..Self::of(task, task.kind()) }
    }

    /// Whether the result can serve this task. A newer definition may have another kind of task, or
    /// another queue, under the same reference.
    pub(crate) fn fits(&self, spec: &Scheduled) -> bool {
        match spec.kind {
            TaskKind::Simple => self.queue.as_ref() == Some(&spec.name),
            kind => self.kind == kind,
        }
    }
}

impl Task {
    /// Whether its result was taken from another run, with no call.
    pub fn is_reused(&self) -> bool {
        self.is_reused
    }
}
