//! How a run ends.

use convoke_calls::json::overlay;
use convoke_calls::{Cause, RunStatus, TaskNo, TaskStatus};
use convoke_expr::Resolved;
use serde_json::{Value, json};

use crate::decide::{Decision, Viewpoint};
use crate::log::{Ended, Event};
use crate::state::{Finish, Intent, Json, Task, empty, failure_run_id};

/// The key of a failed run's output that holds the id of its failure workflow.
pub const FAILURE_RUN: &str = "conductor.failure_workflow";

pub(crate) struct Ending {
    pub status: RunStatus,
    pub reason: Option<String>,
    pub culprit: Option<TaskNo>,
    pub cause: Option<Cause>,
    /// `None` for the usual output.
    pub output: Option<Json>,
    /// Whether agents that are still working may finish, so that their results are kept.
    pub spares_agents: bool,
    pub compensates: bool,
}

impl Ending {
    pub fn new(status: RunStatus, reason: Option<String>) -> Self {
        Self {
            status,
            reason,
            culprit: None,
            cause: None,
            output: None,
            spares_agents: false,
            compensates: true,
        }
    }

    pub fn caused(cause: Cause, why: &str) -> Self {
        Self { cause: Some(cause), ..Self::new(cause.run_status(), Some(cause.explain(why))) }
    }
}

impl Decision<'_> {
    /// Ends a run that has no task left. True if it did.
    pub(crate) fn finish_if_done(&mut self) -> bool {
        if !self.run.index.unpassed.is_empty() {
            return false;
        }
        // A permissive task lets the run go on, and fails it only now.
        let tolerated = self.run.failures().next();
        let mut ending = Ending::new(RunStatus::Completed, None);
        if let Some(task) = tolerated {
            ending = Ending { status: RunStatus::Failed, ..self.blame(task) };
        }
        self.end_run(ending);
        true
    }

    /// Ends the run because this task failed.
    pub(crate) fn fail_run(&mut self, task: TaskNo) {
        self.end_run(Ending { spares_agents: true, ..self.blame(task) });
    }

    fn blame(&self, number: TaskNo) -> Ending {
        let task = self.task(number);
        let (culprit, reference) = (Some(number), self.run.full_reference(task));
        if let Some(cause) = task.outcome().filter(|_| self.cx.plan.is_flow) {
            return Ending {
                culprit,
                ..Ending::caused(cause, &format!("step {reference}: {}", self.run.why(task)))
            };
        }
        let status = match task.status {
            TaskStatus::TimedOut => RunStatus::TimedOut,
            TaskStatus::Canceled => RunStatus::Terminated,
            _ => RunStatus::Failed,
        };
        let reason = format!(
            "task {reference} ({}) ended {}: {}",
            self.run.task_id(number),
            task.status.as_str(),
            task.why(),
        );
        Ending { culprit, cause: task.cause, ..Ending::new(status, Some(reason)) }
    }

    /// Ends the run now, with all of its open tasks.
    pub(crate) fn abort(&mut self, status: RunStatus, reason: String, culprit: Option<TaskNo>) {
        if self.run.status.is_final() {
            return self.cancel_open_tasks(false);
        }
        self.end_run(Ending { culprit, ..Ending::new(status, Some(reason)) });
    }

    pub(crate) fn terminate_from(&mut self, number: TaskNo) {
        let task = self.task(number);
        let status = match task.spec.input["terminationStatus"].as_str() {
            Some("COMPLETED") => RunStatus::Completed,
            Some("TERMINATED") => RunStatus::Terminated,
            _ => RunStatus::Failed,
        };
        let reason = match &task.spec.input["terminationReason"] {
            Value::String(reason) if !reason.trim().is_empty() => reason.clone(),
            Value::Null | Value::String(_) => {
                format!(
                    "task {} ended the run as {}",
                    self.run.full_reference(task),
                    status.as_str()
                )
            }
            other => other.to_string(),
        };
        let output = Some(task.output.clone());
        self.end_run(Ending { output, culprit: Some(number), ..Ending::new(status, Some(reason)) });
    }

    pub(crate) fn return_from(&mut self, task: TaskNo) {
        let output = Some(self.task(task).output.clone());
        self.end_run(Ending { output, ..Ending::new(RunStatus::Completed, None) });
    }

    pub(crate) fn end_run(&mut self, ending: Ending) {
        let Ending { mut status, mut reason, culprit, cause, .. } = ending;
        let may_undo = self.run.start.children_may_undo || self.cx.plan.has_undo();
        self.cancel_open_tasks(ending.spares_agents && !may_undo);
        // A run whose child was killed has that outcome too, and a culprit.
        let is_killed = cause == Some(Cause::Killed) && culprit.is_none();
        let output = match ending.output {
            Some(output) => Ok(output),
            None if is_killed => self.output_at_hand(),
            None => self.usual_output(),
        };
        let (output, fault) = match output {
            Ok(output) => {
                let mismatch =
                    self.cx.plan.output_schema.as_ref().and_then(|s| s.check(&output).err());
                (output, mismatch.map(|why| format!("the run's output breaks its schema: {why}")))
            }
            Err(why) => (empty(), Some(why)),
        };
        if status == RunStatus::Completed && fault.is_some() {
            (status, reason) = (RunStatus::Failed, fault);
        }
        let compensates = ending.compensates && status != RunStatus::Completed;
        let finish = Finish { status, output, reason, culprit, cause, compensates, goes_on: false };
        let has_undos = self.run.undos.next().is_some() || self.run.awaits_late_success();
        let undoes = status != RunStatus::Completed && !is_killed;
        match has_undos && undoes && !self.run.is_undoing() {
            true => self.emit(Event::Undoing(Box::new(finish))),
            false => self.finish_run(finish),
        }
    }

    pub(crate) fn finish_run(&mut self, finish: Finish) {
        let Finish { status, mut output, reason, culprit, cause, compensates, .. } = finish;
        if let Some(name) = self.failure_workflow().filter(|_| compensates) {
            let id = failure_run_id(self.run.id, self.run.next_call);
            output = overlay(&output, &json!({ FAILURE_RUN: id })).into();
            let version = self.cx.plan.failure_workflow_version;
            self.emit(Event::Called(None, Intent::Compensate { name, version }));
        }
        self.emit(Event::Finished { status, output, reason, culprit, cause });
        self.notify_listeners();
    }

    fn failure_workflow(&self) -> Option<String> {
        let Resolved { value, .. } =
            self.resolve(self.cx.plan.failure_workflow.as_ref()?, Viewpoint::default());
        value.as_str().map(str::to_owned)
    }

    pub(crate) fn note_failed_compensation(&mut self, why: &str) {
        if self.run.status.is_final() {
            let note = json!({ FAILURE_RUN: format!("the failure workflow did not start: {why}") });
            self.emit(Event::OutputRevised(overlay(&self.run.output, &note).into()));
        }
    }

    pub(crate) fn cancel_open_tasks(&mut self, spares_agents: bool) {
        for task in self.run.index.open.clone() {
            if self.task(task).is_open() && !(spares_agents && self.is_agent_at_work(task)) {
                self.end_task(Ended::new(task, TaskStatus::Canceled));
            }
        }
    }

    /// The usual output, or none if that would need history, which may be too large to load.
    fn output_at_hand(&mut self) -> Result<Json, String> {
        let (had_missed, output) = (self.run.tasks.has_missed(), self.usual_output());
        let output = if self.run.tasks.has_missed() { Ok(empty()) } else { output };
        self.run.tasks.set_missed(had_missed);
        output
    }

    fn usual_output(&mut self) -> Result<Json, String> {
        let output = match &self.cx.plan.output {
            Some(template) => Json::new(self.resolve(template, Viewpoint::default()).value),
            None => {
                let last = (0..self.run.tasks.len()).map(|it| self.task(it)).rfind(|task| {
                    !task.dropped && !task.is_in_undo && self.run.scope_of(task).is_none()
                });
                // All that such a step of a flow holds is its place among its passes.
                let was_cut_short = |task: &&Task| {
                    self.cx.plan.is_flow
                        && task.status == TaskStatus::Canceled
                        && task.passes.is_some()
                };
                last.filter(|task| !was_cut_short(task))
                    .map(|task| self.run.output_of(task).clone())
                    .filter(|it| !it.is_null())
                    .unwrap_or_else(empty)
            }
        };
        self.check_size("the run's output", &output).map(|()| output)
    }

    /// Updates a failed run's output with the results of the agents that it let finish, once the
    /// last of them has ended.
    pub(crate) fn revise_output(&mut self) {
        if !self.run.index.open.is_empty() {
            return;
        }
        let Ok(mut output) = self.usual_output() else { return };
        if let Some(note) = self.run.output.get(FAILURE_RUN) {
            output = overlay(&output, &json!({ FAILURE_RUN: note })).into();
        }
        if output != self.run.output {
            self.emit(Event::OutputRevised(output));
        }
    }
}
