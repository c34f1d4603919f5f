//! What the log keeps of a delegation. `kinds/delegation` has its states and moves.

use convoke_calls::{Follow, Millis, TaskStatus};
use serde::{Deserialize, Serialize};

use crate::state::{Json, Task, is_default};

/// Work that is handed to an agent or a child run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Delegation {
    /// What the message id is made from, if the definition gave a key.
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<String>,
    /// Part of the message id. It is raised only once the last message is known to have produced no
    /// usable answer.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: u32,
    /// The other side is a run of this deployment, reached without A2A.
    #[serde(skip_serializing_if = "is_default")]
    pub is_local: bool,
    /// The id of the remote task, or of the child run.
    #[serde(skip_serializing_if = "is_default")]
    pub remote: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub follow: Option<Follow>,
    /// The remote task is an earlier attempt's.
    #[serde(rename = "inherited", skip_serializing_if = "is_default")]
    pub(crate) is_predecessors: bool,
    /// The earlier attempt's agent is a run of this deployment that was stopped, and is to go on.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) resumes: bool,
    /// The remote task is known to have ended without a usable answer.
    #[serde(rename = "settled", skip_serializing_if = "is_default")]
    pub(crate) has_failed: bool,
    /// A hint came while a call was under way, so a poll is due after its reply.
    #[serde(rename = "prompted", skip_serializing_if = "is_default")]
    pub(crate) has_hint: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub poll_failures: u32,
    /// `maxDurationSeconds`.
    #[serde(skip_serializing_if = "is_default")]
    pub longest: Option<Millis>,
    /// Its time is up, and this is how it ends once its run has been cancelled.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) expired: Option<(TaskStatus, String)>,
    /// The child's output holds what staff wrote, which is not for the caller.
    #[serde(skip_serializing_if = "is_default")]
    pub is_staffs: bool,
    /// The agent's question, which is in the task's output, waits for the caller's answer.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) is_asking: bool,
    /// How many of the agent's questions are closed. It is part of the message id.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) round: u32,
    /// The inputs of the follow-up that gives the caller's answer, until the agent has taken it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) answer: Option<Json>,
}

impl Delegation {
    /// The key by which a child's outcome sets `is_staffs`.
    pub const STAFFS: &str = "_convoke_staffs";
}

impl Task {
    /// Whether an agent or a child may still be working for it.
    pub(crate) fn may_have_live_remote(&self) -> bool {
        // A child's id is known even when the report of its start is lost.
        let may_exist =
            |it: &Delegation| it.remote.is_some() || it.is_local && self.started.is_some();
        self.delegation
            .as_deref()
            .is_some_and(|it| !it.has_failed && (it.is_predecessors || may_exist(it)))
    }
}
