//! Showing and answering approvals.

use std::sync::Arc;

use convoke_engine::{Answer, Run, RunId, TaskId};
use convoke_plan::Plan;
use convoke_runtime::runs::{Purpose, Runs};
use convoke_runtime::{ApprovalView, Error, Identity, Runtime};

const LONGEST_COMMENT: usize = 4_000;

pub struct Approvals {
    caller: Arc<Identity>,
    runs: Runs,
}

impl Approvals {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self { caller: Arc::clone(caller), runs: runtime.runs(&caller.namespace) }
    }

    /// Those that wait in the run, or in a run that it waits for.
    pub async fn pending(&self, id: RunId) -> Result<Vec<ApprovalView>, Error> {
        let look = |run: &Run, plan: &Plan| {
            let pending =
                run.open_tasks().filter_map(|(task, _)| ApprovalView::of(run, plan, task));
            pending.collect::<Vec<_>>()
        };
        Ok(self.runs.walk(id, true, look).await?.concat())
    }

    pub async fn get(&self, id: TaskId) -> Result<ApprovalView, Error> {
        let look = |run: &Run, plan: &Plan| {
            ApprovalView::of(run, plan, id.task).ok_or_else(|| run.why_no_approval(id.task))
        };
        self.runs.read(id.run, look).await?.map_err(Error::NotFound)
    }

    pub async fn answer(&self, id: TaskId, answer: Answer) -> Result<(), Error> {
        if answer.comment.as_ref().is_some_and(|comment| comment.len() > LONGEST_COMMENT) {
            let why =
                format!("the comment is over the limit of {LONGEST_COMMENT} bytes: shorten it");
            return Err(Error::Invalid(why));
        }
        let approver = self.caller.as_approver();
        self.runs
            .transact(id.run, Purpose::Command, |decision| {
                Ok(decision.answer_approval(id.task, &approver, &answer)?)
            })
            .await
    }
}
