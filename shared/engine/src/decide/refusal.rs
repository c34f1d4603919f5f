//! Why a command was not carried out.

use convoke_calls::TaskNo;

use crate::decide::Decision;
use crate::state::Task;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The run is in the wrong state for it.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Forbidden(String),
}

impl Decision<'_> {
    pub(crate) fn existing(&self, task: TaskNo) -> Result<&Task, Refusal> {
        let missing = || Refusal::NotFound(format!("there is no task {}", self.run.task_id(task)));
        self.run.tasks.get(task).filter(|task| !task.dropped).ok_or_else(missing)
    }

    pub(crate) fn wrong_status(&self, action: &str) -> Refusal {
        let (id, status) = (self.run.id, self.run.status.as_str());
        Refusal::Conflict(format!("run {id} is {status}, so it cannot {action}"))
    }
}
