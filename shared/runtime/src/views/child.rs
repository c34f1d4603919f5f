//! A child run as the outcome of its parent's task.

use convoke_engine::{
    Cause, Delegation, Failure, Follow, Outcome, Run, RunStatus, TaskId, TaskStatus,
};
use serde_json::{Map, Value, json};

use super::answer::gives_staffs_output;

/// A child run, as the SUB_WORKFLOW task `task` sees it.
pub fn child_outcome(child: &Run, task: TaskId) -> Outcome {
    let mut output = Map::from_iter([("subWorkflowId".to_owned(), json!(child.id))]);
    if !child.status.is_final() {
        let follow = if child.start.parent == Some(task) { Follow::Notice } else { Follow::Hint };
        return Outcome::Working { remote: child.id.to_string(), output: output.into(), follow };
    }
    output.extend(child.output.as_object().cloned().unwrap_or_default());
    output.extend(gives_staffs_output(child).then(|| (Delegation::STAFFS.to_owned(), true.into())));
    ended_outcome(child, output.into())
}

pub(crate) fn ended_outcome(child: &Run, output: Value) -> Outcome {
    let status = match child.status {
        RunStatus::Completed => return Outcome::Completed(output),
        RunStatus::TimedOut => TaskStatus::TimedOut,
        RunStatus::Terminated => TaskStatus::Canceled,
        RunStatus::Failed | RunStatus::Running | RunStatus::Paused => TaskStatus::Failed,
    };
    let (name, ending) = (&child.start.name, child.status.as_str());
    let why = child.reason.as_deref().unwrap_or("it gave no reason");
    let why = format!("{name} ({}) ended {ending}: {why}", child.id);
    let failure = match child.outcome() {
        _ if child.has_left_doubt() => Cause::InDoubt.failure(&why),
        None | Some(Cause::Failed | Cause::TimedOut | Cause::Cancelled) => {
            Failure::new(status, why)
        }
        Some(control) => Failure { spent_budget: child.spent_budget(), ..control.failure(&why) },
    };
    failure.with_output(output).confirmed().into()
}
