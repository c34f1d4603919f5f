//! The states of a delegation, and what each input does in each.
//!
//! The message id changes only when the remote task is known to have ended with no usable answer.
//! So a retry that does not know how the previous attempt (its predecessor) fared either sends the
//! same id again, or first cancels the remote task.

use convoke_calls::{Cause, Failure, Follow, Outcome, RunId, TaskNo, TaskStatus};
use serde_json::Value;

use crate::state::{Delegation, Hold, Intent, Run};

/// The state is derived from the task's record, and is not stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// The attempt has not begun.
    Queued,
    /// The attempt has not begun, and its predecessor's remote task may still be at work.
    QueuedBehind,
    /// The attempt has not begun, and is to go on with its predecessor's run of this deployment.
    QueuedToResume,
    /// The attempt has not begun, and waits for the reply to a cancelled predecessor's send.
    AwaitingEarlierSend,
    /// The attempt has begun, and is about to send its own message.
    Unsent,
    Sending,
    /// Cancelling the predecessor's remote task.
    Cancelling,
    /// Polling the predecessor's remote task, which has not ended although it was cancelled.
    Draining,
    /// The time of a tool call, or of a step with `on_error`, is up, and its run is being cancelled.
    /// The model or the handler must know whether that has left a call in doubt.
    Expiring,
    /// Having a child run retried.
    Retrying,
    /// Having the predecessor's run of this deployment go on where it stopped.
    Resuming,
    /// The remote task is known, and a poll is about to be made.
    Due,
    Polling,
    /// Between two polls that are more than a round apart.
    Sleeping,
    /// The child run will send its result, so the task does not poll.
    AwaitingChild,
    /// The agent has asked a question, which waits for the caller.
    Asking,
    /// It has its result, and waits for hooks.
    Screening,
    /// It has ended, and there is nothing to cancel on the other side.
    Done,
    /// It ended badly, and its remote task may still be at work.
    Abandoned,
    /// It ended with no result, and knows of no remote task that is at work.
    Closed,
}

pub(super) enum Input {
    /// The task waits for nothing, so the engine advances it.
    Proceed,
    /// This and the next three answer the call that the task waited for.
    Working(Progress),
    Completed(Value),
    Failed(Failure),
    Unchanged,
    /// A signal to poll: a push notification, or a hint from a run of this deployment.
    Hint,
    ChildEnded(RunId, Outcome),
    /// The reply to a send, with the remote task's id, came after its attempt had ended.
    LateRemote(String),
    /// The attempt has just ended, in whatever way.
    Ended,
    Reopen {
        retries: bool,
    },
}

pub(super) struct Progress {
    pub remote: String,
    pub output: Value,
    pub follow: Follow,
}

/// The call that a reply is to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReplyTo {
    Send,
    Retry,
    Poll,
}

pub(super) enum Move {
    Ignore,
    Send,
    CancelRemote,
    ResumeRemote,
    PollNow,
    PollLater,
    /// Poll as soon as the call that is under way has been answered.
    NoteHint,
    Follow(Progress, ReplyTo),
    Complete(Value),
    Fail(Failure),
    /// End as the timeout said. With `has_failed`, the run is known to have stopped.
    TimeOut {
        has_failed: bool,
    },
    /// Poll again, unless too many polls in a row have failed.
    CountFailure(Failure),
    /// The predecessor's remote task is out of the way, so this attempt sends its own message.
    StartOver {
        has_failed: bool,
    },
    /// Take the child's result as the reply to the send, which may still be on its way.
    TakeResult(RunId, Outcome),
    /// Record a remote task that must be cancelled before this attempt sends.
    NotePredecessor(String),
    /// Record the remote task that this attempt's message id has already begun.
    NoteRemote(String),
    /// Record a remote task that nobody wants any more, and cancel it.
    CancelLate(String),
    /// Resume the child in case it is paused, since no later resume would reach it.
    ReleaseChild,
    Reopen {
        retries: bool,
    },
}

#[rustfmt::skip]
pub(super) fn transition(state: State, input: Input) -> Move {
    use State::*;
    match (state, input) {
        (Queued | Unsent, Input::Proceed) => Move::Send,
        (QueuedBehind, Input::Proceed) => Move::CancelRemote,
        (QueuedToResume, Input::Proceed) => Move::ResumeRemote,
        (Due, Input::Proceed) => Move::PollNow,
        // These states wait for something else, or have ended.
        (AwaitingEarlierSend | Sending | Cancelling | Draining | Retrying | Resuming | Polling | Sleeping | AwaitingChild
            | Asking | Expiring | Screening | Done | Abandoned | Closed, Input::Proceed) => Move::Ignore,

        (Sending, Input::Working(progress)) => Move::Follow(progress, ReplyTo::Send),
        (Retrying | Resuming, Input::Working(progress)) => Move::Follow(progress, ReplyTo::Retry),
        (Cancelling | Draining | Polling, Input::Working(progress)) => Move::Follow(progress, ReplyTo::Poll),
        // A predecessor's task that finished before the cancel has answered this attempt too.
        (Sending | Cancelling | Draining | Expiring | Retrying | Resuming | Polling, Input::Completed(output)) => Move::Complete(output),
        (Sending | Cancelling | Draining | Retrying | Resuming | Polling, Input::Unchanged) => Move::PollLater,
        (Cancelling | Draining | Retrying | Polling, Input::Failed(failure)) if failure.is_transient() => {
            Move::CountFailure(failure)
        }
        (Cancelling | Draining | Expiring | Resuming, Input::Failed(failure)) if failure.cause == Some(Cause::InDoubt) => {
            Move::Fail(failure)
        }
        (Cancelling | Draining | Resuming, Input::Failed(failure)) => Move::StartOver { has_failed: failure.confirmed },
        (Sending | Retrying | Polling, Input::Failed(failure)) => Move::Fail(failure),
        (Expiring, Input::Failed(failure)) => Move::TimeOut { has_failed: failure.confirmed },
        (Expiring, Input::Working(..) | Input::Unchanged) => Move::TimeOut { has_failed: false },
        // These states have no call in flight that could be answered.
        (Queued | QueuedBehind | QueuedToResume | AwaitingEarlierSend | Unsent | Due | Sleeping | Asking | AwaitingChild | Screening
            | Done | Abandoned | Closed,
            Input::Working(..) | Input::Completed(..) | Input::Failed(..) | Input::Unchanged) => Move::Ignore,

        // A child can end before the report of its start arrives.
        (AwaitingChild | Sending, Input::ChildEnded(child, outcome)) => Move::TakeResult(child, outcome),
        // In other states the child was reopened, and its result may be from before that.
        (Sending, Input::Hint) | (Cancelling | Retrying | Resuming, Input::Hint | Input::ChildEnded(..)) => Move::NoteHint,
        (Draining | Polling | Sleeping | Asking, Input::Hint | Input::ChildEnded(..)) => Move::PollNow,
        (AwaitingChild, Input::Hint) => Move::Ignore,
        // These states are about to ask the other side anyway, or no longer need its result.
        (Queued | QueuedBehind | QueuedToResume | AwaitingEarlierSend | Unsent | Due | Expiring | Screening | Done | Abandoned | Closed,
            Input::Hint | Input::ChildEnded(..)) => Move::Ignore,

        (Queued, Input::LateRemote(remote)) => Move::NotePredecessor(remote),
        // Nobody has cancelled that task, so this attempt can follow it as its own.
        (AwaitingEarlierSend | Unsent | Sending | Screening, Input::LateRemote(remote)) => Move::NoteRemote(remote),
        (Closed, Input::LateRemote(remote)) => Move::CancelLate(remote),
        // These states already know the remote task.
        (QueuedBehind | QueuedToResume | Cancelling | Draining | Retrying | Resuming | Due | Polling | Sleeping | AwaitingChild
            | Asking | Expiring | Done | Abandoned, Input::LateRemote(..)) => Move::Ignore,

        (Abandoned, Input::Ended) => Move::CancelRemote,
        (Done | Closed, Input::Ended) => Move::ReleaseChild,
        (Abandoned | Closed, Input::Reopen { retries }) => Move::Reopen { retries },
        (Done, Input::Reopen { .. }) => Move::Ignore,
        // These states have not ended.
        (Queued | QueuedBehind | QueuedToResume | AwaitingEarlierSend | Unsent | Sending | Cancelling | Draining | Retrying | Resuming | Due
            | Polling | Sleeping | AwaitingChild | Asking | Expiring | Screening, Input::Ended | Input::Reopen { .. }) => Move::Ignore,
    }
}

impl State {
    /// `None` if there is no such task, or it is no delegation.
    pub fn of(run: &Run, number: TaskNo) -> Option<Self> {
        let task = run.tasks.get(number)?;
        let delegation = task.delegation.as_deref()?;
        if !task.is_open() {
            return Some(match (task.may_have_live_remote(), task.status) {
                (true, status) if status.is_bad() => Self::Abandoned,
                (true, _) | (false, TaskStatus::Completed) => Self::Done,
                (false, _) => Self::Closed,
            });
        }
        Some(match task.hold {
            _ if task.is_withheld => Self::Screening,
            _ if task.started.is_none() && delegation.resumes => Self::QueuedToResume,
            _ if task.started.is_none() && delegation.is_predecessors => Self::QueuedBehind,
            Hold::EarlierCall(_) => Self::AwaitingEarlierSend,
            _ if task.started.is_none() && delegation.remote.is_none() => Self::Queued,
            Hold::Call(_) => {
                return Self::awaiting(&run.awaited_call(number)?.1.intent, delegation);
            }
            Hold::Alarm(_) => Self::Sleeping,
            Hold::Child => Self::AwaitingChild,
            Hold::Person => Self::Asking,
            _ if delegation.remote.is_some() || delegation.is_predecessors => Self::Due,
            _ => Self::Unsent,
        })
    }

    /// The state of a task that waits for a call with this intent.
    pub fn awaiting(intent: &Intent, delegation: &Delegation) -> Option<Self> {
        match intent {
            Intent::Send => Some(Self::Sending),
            Intent::Cancel if delegation.expired.is_some() => Some(Self::Expiring),
            Intent::Cancel => Some(Self::Cancelling),
            Intent::RetryChild if delegation.resumes => Some(Self::Resuming),
            Intent::RetryChild => Some(Self::Retrying),
            Intent::Poll { .. } if delegation.is_predecessors => Some(Self::Draining),
            Intent::Poll { .. } => Some(Self::Polling),
            _ => None,
        }
    }
}

impl From<Outcome> for Input {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Working { remote, output, follow } => {
                Self::Working(Progress { remote, output, follow })
            }
            Outcome::Completed(output) => Self::Completed(output),
            Outcome::Failed(failure) => Self::Failed(failure),
            Outcome::Unchanged => Self::Unchanged,
        }
    }
}
