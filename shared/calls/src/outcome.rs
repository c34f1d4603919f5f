//! The outcome of a call.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cause, Millis, TaskStatus};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The work is done, and this is the task's output.
    Completed(Value),
    /// The other side took the work on as its task `remote`, and is still at it.
    Working {
        remote: String,
        output: Value,
        follow: Follow,
    },
    Failed(Failure),
    /// There is no result: a round of waiting saw no change, or the call has none to give.
    Unchanged,
}

/// How the end of remote work becomes known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Follow {
    /// Only by polling.
    Poll,
    /// The other side sends a hint when its task changes, so polls are only a backstop.
    #[serde(rename = "prompt")]
    Hint,
    /// As `Hint`, by A2A push notifications.
    Push,
    /// Each poll listens to an A2A stream for a while, so the next one is due at once.
    Stream,
    /// The other side is a child run, which sends its parent the result.
    Notice,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    /// `Failed` and `TimedOut` are retried; `FailedWithTerminalError` and `Canceled` are not.
    pub status: TaskStatus,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// The least wait before a retry, as the other side asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<Millis>,
    /// The remote task is known to have ended without a usable answer. Only then may a retry
    /// use a new message id.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confirmed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fate: Option<Fate>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spent_budget: Option<BudgetLevel>,
}

/// Which of a run's budgets, counted from the outermost: 0 is its namespace's daily cap. A child's
/// begin with its parent's, so a level means the same to both.
pub type BudgetLevel = u16;

/// What became of a call that failed, if the other side did not simply turn it down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// It was not sent, since it must wait for room in a budget or at its provider.
    Deferred,
    /// The other side was overloaded or could not be reached, and did nothing.
    Busy,
    /// It was sent, and nobody knows whether it took effect.
    Lost,
    /// As `Lost`, because its worker crashed. The other side is not at fault, so no retry is used up.
    Interrupted,
}

impl Failure {
    pub fn new(status: TaskStatus, reason: impl Into<String>) -> Self {
        Self {
            status,
            reason: reason.into(),
            output: None,
            retry_after: None,
            confirmed: false,
            cause: None,
            fate: None,
            spent_budget: None,
        }
    }

    /// A failure that another attempt may not meet.
    pub fn retryable(reason: impl Into<String>) -> Self {
        Self::new(TaskStatus::Failed, reason)
    }

    /// A failure that every attempt would meet.
    pub fn terminal(reason: impl Into<String>) -> Self {
        Self::new(TaskStatus::FailedWithTerminalError, reason)
    }

    pub fn over_budget(level: BudgetLevel, why: &str) -> Self {
        Self { spent_budget: Some(level), ..Cause::BudgetExceeded.failure(why) }
    }

    pub fn with_output(self, output: Value) -> Self {
        Self { output: Some(output), ..self }
    }

    pub fn with_fate(self, fate: Fate) -> Self {
        Self { fate: Some(fate), ..self }
    }

    pub fn lost(self) -> Self {
        self.with_fate(Fate::Lost)
    }

    /// For the failure of a request that changes nothing, such as one that prepares a call.
    pub fn harmless(self) -> Self {
        Self { fate: self.fate.filter(|_| !self.is_in_doubt()), ..self }
    }

    pub fn deferred(why: &str) -> Self {
        Self::retryable(format!("it waits for room: {why}")).with_fate(Fate::Deferred)
    }

    pub fn interrupted() -> Self {
        Self::retryable("a crash cut the call off").with_fate(Fate::Interrupted)
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.fate, Some(Fate::Lost | Fate::Interrupted))
    }

    pub fn with_retry_after(self, retry_after: Option<Millis>) -> Self {
        Self { retry_after, ..self }
    }

    /// Whether it says nothing of the remote task, and may be gone at the next try.
    pub fn is_transient(&self) -> bool {
        !self.confirmed && self.status.is_retryable()
    }

    pub fn confirmed(self) -> Self {
        Self { confirmed: true, ..self }
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}
