//! What a listener is told.

use convoke_a2a::{Artifact, Status};
use convoke_engine::{Cause, Millis, QuestionId, Run, RunId, RunStatus, TaskId};
use serde_json::Value;

use crate::views::{Sight, a2a, answer_text};

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// More of a model call's text. The first piece is all that it has written so far.
    Text(TaskId, String),
    TextEnded(TaskId),
    /// Whatever the listener has of this text does not count. It may begin again.
    TextDropped(TaskId),
    /// An agent asks its model.
    Turn {
        task: TaskId,
        reference: String,
        at: Millis,
    },
    ToolCall {
        task: TaskId,
        name: String,
        arguments: Value,
    },
    ToolResult {
        call: TaskId,
        text: String,
        /// When it ended, unless it never began.
        at: Option<Millis>,
        is_error: bool,
    },
    /// A task has begun or ceased to wait for an approval or for an absent worker.
    Waiting,
    SubagentStarted {
        run: RunId,
        name: String,
        tool_call: Option<TaskId>,
        at: Millis,
    },
    /// With the reason, if it did not complete.
    SubagentEnded(RunId, Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Working,
    Asking(QuestionId),
    Ended,
}

impl Stage {
    pub fn of(run: &Run) -> Self {
        match (run.status, run.question()) {
            (status, _) if status.is_final() => Self::Ended,
            (RunStatus::Running, Some((_, question))) => Self::Asking(question.id),
            _ => Self::Working,
        }
    }
}

/// A feed's root, as it was when it came to its stage.
#[derive(Clone, Debug)]
pub struct Standing {
    pub stage: Stage,
    pub context_id: String,
    pub status: Status,
    /// Its present or most recent `working` status.
    pub working: Status,
    pub artifacts: Vec<Artifact>,
    /// In words and as data, if it has completed.
    pub answer: Option<(String, Value)>,
    pub outcome: Option<Cause>,
}

impl Standing {
    pub(super) fn of(run: &Run, sight: Sight) -> Self {
        let has_completed = run.status == RunStatus::Completed;
        Self {
            stage: Stage::of(run),
            context_id: a2a::context_id(run),
            status: a2a::status(run, sight),
            working: a2a::working(run),
            artifacts: a2a::artifacts(run, sight),
            answer: has_completed.then(|| (answer_text(run), sight.output(run).into_owned())),
            outcome: run.outcome(),
        }
    }
}
