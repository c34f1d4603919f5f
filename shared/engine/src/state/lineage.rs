//! The runs that a task starts or follows.

use convoke_calls::agent::remote_task;
use convoke_calls::{CallNo, Follow, RunId};
use convoke_plan::{CallKind, TaskKind};

use crate::state::{Run, Task};

impl Task {
    /// A SUB_WORKFLOW task's child, once it is known.
    pub fn child(&self) -> Option<RunId> {
        self.followed_run().filter(|_| self.kind() == TaskKind::SubWorkflow)
    }

    /// The run of this deployment that the task hands its work to, once it is known.
    pub fn followed_run(&self) -> Option<RunId> {
        let delegation = self.delegation.as_deref()?;
        let is_ours = delegation.is_local || delegation.follow == Some(Follow::Hint);
        delegation.remote.as_ref().filter(|_| is_ours)?.parse().ok()
    }

    /// As `followed_run`, but it also counts a run whose start has not been reported.
    pub(crate) fn may_have_own_run(&self) -> bool {
        let is_local = self.delegation.as_ref().is_some_and(|it| it.is_local);
        self.followed_run().is_some() || is_local && self.may_have_live_remote()
    }

    /// The id that the other side gave to a delegation.
    pub fn remote_id(&self) -> Option<&str> {
        let delegation = self.delegation.as_ref()?;
        // An agent that answered at once was never followed, so only its answer has the id.
        let in_answer =
            || remote_task(&self.output).filter(|_| self.kind() == TaskKind::Call(CallKind::Agent));
        delegation.remote.as_deref().or_else(in_answer)
    }

    /// The workflow that the task starts by name.
    pub fn child_name(&self) -> Option<&str> {
        let input = &self.spec.input;
        match self.kind() {
            TaskKind::SubWorkflow => input["subWorkflowName"].as_str(),
            TaskKind::StartWorkflow => input["startWorkflow"]["name"].as_str(),
            TaskKind::Call(CallKind::Agent) if convoke_plan::names_local_agent(input) => {
                input["name"].as_str()
            }
            _ => None,
        }
    }
}

/// The id of the failure workflow that call `call` of `run` starts.
pub fn failure_run_id(run: RunId, call: CallNo) -> RunId {
    RunId::derive(&["failure", &run.to_string(), &call.to_string()])
}

impl Run {
    pub fn failure_runs(&self) -> impl Iterator<Item = RunId> {
        self.compensations.iter().map(|&call| failure_run_id(self.id, call))
    }

    /// The id of the run that a task with no key starts.
    pub fn unkeyed_child(&self, task: &Task) -> RunId {
        RunId::derive(&["child", &self.message_id(task)])
    }

    /// The run that this attempt may have started. Only that run's `origin` proves it.
    pub fn possible_child(&self, task: &Task) -> Option<RunId> {
        let output = task.late_output.as_ref().unwrap_or(&task.output);
        let named = |key: &str| output[key].as_str()?.parse().ok();
        let is_local = task.delegation.as_ref().is_some_and(|d| d.is_local && d.key.is_none());
        let derived = || (is_local && task.started.is_some()).then(|| self.unkeyed_child(task));
        task.followed_run().or_else(derived).or_else(|| match task.kind() {
            TaskKind::SubWorkflow => named("subWorkflowId"),
            TaskKind::StartWorkflow => named("workflowId"),
            TaskKind::Call(CallKind::Agent) => remote_task(output)?.parse().ok(),
            _ => None,
        })
    }
}
