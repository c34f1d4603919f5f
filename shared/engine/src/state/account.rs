//! The budgets that a call is charged to.

use std::fmt;

use convoke_calls::{Namespace, RunId, TaskId};
use convoke_plan::Budget;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    #[serde(rename = "holder")]
    pub id: AccountId,
    pub budget: Budget,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum AccountId {
    Run(RunId),
    /// The budget of the `agent_type` that this task's child has.
    Task(TaskId),
    /// A forked run's own copy of a budget that its original inherited, numbered from the
    /// outermost.
    Inherited {
        fork: RunId,
        number: usize,
    },
    /// A namespace's cap, on a day since the Unix epoch. No log or export holds one.
    Daily {
        namespace: Namespace,
        day: u64,
    },
}

impl AccountId {
    /// The name in logs and exports, never shown to users. The balance is stored under its hash, so
    /// changing it would reset every balance.
    pub fn stored_name(&self) -> String {
        match self {
            Self::Run(run) => format!("run {run}"),
            Self::Task(task) => format!("task {task}"),
            Self::Inherited { fork, number } => format!("run {fork} (inherited budget {number})"),
            Self::Daily { namespace, day } => {
                format!("the namespace {namespace}, on day {day} of the Unix epoch,")
            }
        }
    }

    /// The run that set the budget.
    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::Run(run) | Self::Task(TaskId { run, .. }) | Self::Inherited { fork: run, .. } => {
                Some(*run)
            }
            Self::Daily { .. } => None,
        }
    }
}

/// As the subject of a sentence.
impl fmt::Display for AccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Run(run) => write!(f, "run {run}"),
            Self::Task(task) => write!(f, "task {task}"),
            Self::Inherited { fork, .. } => write!(f, "run {fork}, under a budget it inherited,"),
            Self::Daily { namespace, .. } => write!(f, "the namespace {namespace}, today (UTC),"),
        }
    }
}

impl From<AccountId> for String {
    fn from(id: AccountId) -> Self {
        id.stored_name()
    }
}

impl TryFrom<String> for AccountId {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let read = || match name.split(' ').collect::<Vec<_>>()[..] {
            ["run", run] => run.parse().ok().map(Self::Run),
            ["task", task] => task.parse().ok().map(Self::Task),
            ["run", fork, "(inherited", "budget", number] => {
                let number = number.strip_suffix(')')?.parse().ok()?;
                Some(Self::Inherited { fork: fork.parse().ok()?, number })
            }
            _ => None,
        };
        read().ok_or_else(|| format!("{name:?} names no budget"))
    }
}
