//! What is fixed about an attempt when it is scheduled.

use convoke_calls::{Millis, TaskNo};
use convoke_expr::SecretSite;
use convoke_plan::{TaskKind, Timeouts};
use serde::{Deserialize, Serialize};

use crate::state::{Json, is_default};

/// One pass of a loop or a scope. In a fan-out, `pass` is the lane's number, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frame {
    pub owner: TaskNo,
    pub pass: usize,
}

/// All that the fold needs to know of an attempt, so that it needs no plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scheduled {
    /// Without the suffixes of loop passes.
    pub reference: String,
    /// The name of its TaskDef, which for a worker's task is also the name of its queue.
    pub name: String,
    pub kind: TaskKind,
    pub input: Json,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretSite>,
    #[serde(skip_serializing_if = "is_default")]
    pub frame: Option<Frame>,
    #[serde(skip_serializing_if = "is_default")]
    pub retry_of: Option<TaskNo>,
    /// How long the attempt waits before it begins.
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Millis,
    #[serde(skip_serializing_if = "is_default")]
    pub timeouts: Timeouts,
    #[serde(skip_serializing_if = "is_default")]
    pub definition: Option<Definition>,
    #[serde(skip_serializing_if = "is_default")]
    pub role: Option<Role>,
    #[serde(skip_serializing_if = "is_default")]
    pub has_undo: bool,
    /// The task that it undoes. It has that task's frame, but is no member there.
    #[serde(skip_serializing_if = "is_default")]
    pub undoes: Option<TaskNo>,
    /// Why it fails, unless its `when` has it skipped.
    #[serde(skip_serializing_if = "is_default")]
    pub refusal: Option<String>,
    /// An MCP call from commit format 1, which left nothing in the session that later calls share.
    #[serde(skip_serializing_if = "is_default")]
    pub has_own_session: bool,
}

impl Scheduled {
    /// The loop or scope that it is a member of.
    pub(crate) fn holder(&self) -> Option<TaskNo> {
        self.frame.filter(|_| self.undoes.is_none()).map(|frame| frame.owner)
    }
}

/// The definition of a task that was made at run time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Definition {
    /// A FORK_JOIN_DYNAMIC, and a place in its list.
    Forked(TaskNo, usize),
    Whole(Json),
}

/// Where a FORK_JOIN_DYNAMIC's input has that list.
pub(crate) const FORKED_DEFINITIONS: &str = "forkedTaskDefs";

/// What a task does for the agent that it belongs to. `tool` is an index into the allowlist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Discovery {
        tool: usize,
    },
    Turn,
    /// A model call whose answer takes the place of the earlier turns.
    Summary,
    /// Call `index` of those that the task `turn` asked for. Without a tool, it was refused.
    Call {
        turn: TaskNo,
        index: usize,
        tool: Option<usize>,
    },
}
