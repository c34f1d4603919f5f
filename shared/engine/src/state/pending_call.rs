//! The calls that a run waits for.

use convoke_calls::{Millis, RunStatus, TaskNo};
use serde::{Deserialize, Serialize};

use crate::state::{Json, QuestionId, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingCall {
    pub task: Option<TaskNo>,
    pub intent: Intent,
    /// When it was made. It also orders a queue's offers.
    pub since: Millis,
    /// It cannot have been sent yet, since its worker first ends the deferral in the log.
    pub is_deferred: bool,
}

/// What a call is for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Intent {
    /// Wait for a permit under the TaskDef's concurrency and rate limits.
    Admit,
    /// Give that permit back.
    Release,
    /// Make the task's one request.
    Perform,
    /// Put the task where workers poll.
    Offer,
    /// Hand the work to an agent or a child run.
    Send,
    /// Poll the remote task for one `ROUND`. The wait between polls grows from `first` to `every`.
    Poll {
        first: Millis,
        every: Millis,
    },
    Cancel,
    /// What a `Perform` or `Send` becomes when its task ends first. If the call was already made,
    /// its outcome is still collected. If not, it must not be made.
    Collect,
    /// Retry the task's child run where it failed, and follow it again.
    RetryChild,
    /// Have a child run undo its steps, and wait for that for one `ROUND`.
    UndoChild,
    /// Have the parent wait again for this run, which has been reopened.
    ReopenParent,
    /// Ask this hook's endpoint about the task.
    Consult {
        hook: usize,
    },
    /// Pass an order on to the run that `task` follows.
    Steer {
        task: TaskNo,
        order: Order,
    },
    /// Post a notice, once `after` has passed.
    Deliver {
        to: Recipient,
        tries: u32,
        after: Millis,
    },
    /// End the MCP session that `task` used.
    EndMcpSession {
        task: TaskNo,
    },
    /// Tell the thread that this run waits for its turn, or has ended it.
    UpdateThread,
    /// Tell the parent what this run now asks, if anything.
    RaiseQuestion,
    /// Give the caller's answer to the run under this one that asked.
    PassAnswer {
        to: QuestionId,
        answer: Json,
    },
    /// Find out whether the queue of `task` has any worker.
    FindWorker {
        task: TaskNo,
    },
    /// Start the failure workflow.
    Compensate {
        name: String,
        version: Option<u32>,
    },
}

impl Intent {
    /// Whether a worker may hold a claim, or have recorded an outcome, for a call with this intent.
    pub fn may_be_claimed(&self) -> bool {
        matches!(self, Self::Perform | Self::Send | Self::Collect)
    }

    pub(crate) fn is_delivery_to(&self, subscriber: &str) -> bool {
        matches!(self, Self::Deliver { to: Recipient::Subscriber(id, _), .. } if id == subscriber)
    }

    pub(crate) fn is_for_a_listener(&self) -> bool {
        matches!(self, Self::Deliver { to: Recipient::Listener { .. }, .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Pause,
    Resume,
    Kill,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recipient {
    /// The `notify` endpoint of the approval that this task waits for.
    Approvers(TaskNo),
    Subscriber(String, Stage),
    /// Notify the listener of this name of one ending, even if the run has since been reopened.
    Listener {
        name: String,
        status: RunStatus,
        ended: Millis,
        reopenings: u32,
    },
}

/// How far a run has come, as A2A sees it. Subscribers get a push whenever this changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub(crate) ended: Option<Millis>,
    pub(crate) asking: Option<TaskNo>,
    /// Set if that task is a delegation, which may pass on one question after another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) question: Option<QuestionId>,
}
