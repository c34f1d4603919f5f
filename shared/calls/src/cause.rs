//! Why a task or a run did not succeed, by the names that parents and models are told.

use serde::{Deserialize, Serialize};

use crate::{Failure, RunStatus, TaskStatus};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Cancelled,
    Killed,
    BudgetExceeded,
    Denied,
    DepthExceeded,
    MaxIterations,
    InDoubt,
    TimedOut,
    Failed,
}

impl Cause {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Prefixes the reason with this cause's name, unless a child run has already done so.
    pub fn explain(self, why: &str) -> String {
        let prefix = format!("{}: ", self.as_str());
        format!("{prefix}{}", why.replacen(&prefix, "", 1))
    }

    /// Only a failure or a timeout may go away at another attempt.
    pub fn failure(self, why: &str) -> Failure {
        let status = match self {
            Self::Cancelled | Self::Killed => TaskStatus::Canceled,
            Self::TimedOut => TaskStatus::TimedOut,
            Self::Failed => TaskStatus::Failed,
            _ => TaskStatus::FailedWithTerminalError,
        };
        Failure { cause: Some(self), ..Failure::new(status, self.explain(why)) }
    }

    pub fn run_status(self) -> RunStatus {
        match self {
            Self::Cancelled | Self::Killed => RunStatus::Terminated,
            Self::TimedOut => RunStatus::TimedOut,
            _ => RunStatus::Failed,
        }
    }
}
