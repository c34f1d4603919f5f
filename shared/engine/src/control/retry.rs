//! Starting a run, and running parts of it again: retry, restart, rerun and skip.

use convoke_calls::{Cause, Millis, RunStatus, TaskNo, TaskStatus};
use convoke_plan::{Kind, TaskKind};
use serde_json::Value;

use crate::decide::{Attempt, Decision, Ending, Refusal};
use crate::log::Event;
use crate::state::{Finish, Input, Intent, Json, KeptResults, Raise, Run, Start, Task, empty};

#[derive(Clone, Debug, Default)]
pub struct Rerun {
    /// The task to rerun from, or `None` to rerun from the top.
    pub from: Option<TaskNo>,
    pub task_input: Option<Value>,
    pub input: Option<Input>,
    pub correlation_id: Option<String>,
}

impl Run {
    /// Set if the run met a limit of its definition, which a retry would only meet again.
    pub fn why_retry_is_futile(&self, into_children: bool) -> Option<&'static str> {
        // What has been undone begins afresh.
        let cause = self.outcome().filter(|_| !self.has_begun_undos())?;
        let goes_on_in_place = |task: &Task| match task.kind() {
            TaskKind::SubWorkflow => into_children && !self.start.children_may_undo,
            kind => kind == TaskKind::AgentLoop,
        };
        let mut failures = self.failures().map(|task| &self.tasks[task]);
        let is_stuck = self.tasks.is_empty()
            || failures.any(|task| task.outcome() == Some(cause) && goes_on_in_place(task));
        match cause {
            Cause::MaxIterations if is_stuck => Some(
                "the agent has used all of its turns, so a retry would end the same way: raise \
                 `max_iterations` in the definition, and fork the run at the agent's last turn",
            ),
            Cause::DepthExceeded if is_stuck => Some(
                "a retry would run as many levels down: raise `max_depth` in the definition, and \
                 fork or start the run again",
            ),
            _ => None,
        }
    }
}

impl Decision<'_> {
    /// Starts the run. False if it was already started.
    pub fn start(&mut self, start: Start) -> bool {
        self.start_with(start, KeptResults::new())
    }

    pub(crate) fn begin(&mut self) {
        let depth = self.run.start.depth;
        let Some(deepest) = self.run.inheritance.deepest.filter(|&deepest| depth > deepest) else {
            return self.enter(0, None);
        };
        let why = format!("it would run {depth} levels down, and `max_depth` allows {deepest}");
        self.end_run(Ending { compensates: false, ..Ending::caused(Cause::DepthExceeded, &why) });
    }

    /// Makes a new attempt of every task whose last attempt ended badly. With `into_children`, a
    /// sub-workflow is retried in its own run instead of being started again. A flow's always is.
    pub fn retry(&mut self, into_children: bool) -> Result<(), Refusal> {
        let into_children = into_children || self.cx.plan.is_flow;
        if let Some(why) = self.run.why_retry_is_futile(into_children) {
            return Err(Refusal::Conflict(why.to_owned()));
        }
        self.check_retry()?;
        let finish = self.run.last_finish();
        self.reopen();
        self.go_on(finish, into_children);
        Ok(())
    }

    /// A retry under higher limits, which a refused retry does not get.
    pub fn retry_with(&mut self, raise: &Raise) -> Result<(), Refusal> {
        self.check_retry()?;
        self.raise_budget(raise);
        self.retry(true)
    }

    /// Children learn of it when they are retried.
    pub fn raise_budget(&mut self, raise: &Raise) {
        let mut merged = self.run.raise.clone();
        merged.merge(raise);
        if merged != self.run.raise {
            self.emit(Event::BudgetRaised(Box::new(raise.clone())));
        }
    }

    /// A retry that the parent has ordered. The parent already waits for this run, and need not be reopened.
    pub fn retry_for_parent(&mut self) -> Result<(), Refusal> {
        if self.run.is_undoing() {
            self.set_goes_on(true);
            return Ok(());
        }
        self.check_retry()?;
        let finish = self.run.last_finish();
        self.emit(Event::Resumed);
        self.await_turn();
        self.go_on(finish, true);
        Ok(())
    }

    /// Undos that have begun are finished first, so that no step is left both done and to be done again.
    fn go_on(&mut self, finish: Finish, into_children: bool) {
        if !self.run.has_begun_undos() {
            return self.revive_failed_tasks(into_children);
        }
        self.emit(Event::Undoing(Box::new(Finish { goes_on: true, ..finish })));
        self.emit(Event::UndosRepeated);
    }

    /// Goes back to the first step that was undone.
    pub(crate) fn go_on_after_undos(&mut self) {
        self.emit(Event::Resumed);
        if let Some(from) = self.run.first_undone() {
            let kept = self.run.results_after_undo(self.cx.plan, from);
            self.emit(Event::Rewound { from, by_name: false });
            self.emit(Event::ResultsKept(kept));
            self.enter(0, None);
        }
        self.revive_failed_tasks(true);
    }

    pub fn check_retry(&self) -> Result<(), Refusal> {
        self.refuse_while_undoing("be retried")?;
        if !self.run.status.is_final() || self.run.status == RunStatus::Completed {
            return Err(self.wrong_status("be retried"));
        }
        let is_by_terminate_task =
            self.run.culprit.is_some_and(|task| self.task(task).status.is_successful());
        let has_work = !self.failed_tasks().is_empty()
            || self.run.has_begun_undos()
            || !self.run.index.unpassed.is_empty() && self.run.status != RunStatus::Failed;
        if is_by_terminate_task || !has_work {
            let message = "the run ended on a TERMINATE task, on its output, or on a task of a finished loop pass, so it has no task to retry: rerun it";
            return Err(Refusal::Conflict(message.to_owned()));
        }
        Ok(())
    }

    /// Reopens the task whose child run was reopened at `since`, and this run with it. False if
    /// this run was stopped, has moved on without that child, or has abandoned it since then.
    pub fn follow_reopened_child(&mut self, task: TaskNo, since: Option<Millis>) -> bool {
        let is_failed_child = |state: &Task| state.delegation.as_ref().is_some_and(|d| d.is_local);
        if self.run.was_stopped()
            || self.run.is_undoing()
            || self.run.has_begun_undos()
            || !self.failed_tasks().contains(&task)
            || !is_failed_child(self.task(task))
        {
            return false;
        }
        let Task { status, ended, .. } = self.task(task);
        if matches!(status, TaskStatus::Canceled | TaskStatus::TimedOut) && *ended > since {
            return false;
        }
        let had_ended = self.run.status.is_final();
        let is_in_lane = self.run.is_in_closed_lane(task);
        if had_ended {
            self.reopen();
        } else if is_in_lane {
            return false;
        }
        if !is_in_lane {
            self.reopen_delegation(task, false);
        }
        if had_ended {
            self.revive_failed_tasks(true);
        }
        true
    }

    /// Runs it again from the top. `start` may name a newer definition, which is then this
    /// decision's plan.
    pub fn restart(&mut self, start: Start) -> Result<(), Refusal> {
        if !self.run.status.is_final() {
            return Err(self.wrong_status("be restarted"));
        }
        if self.run.status == RunStatus::Completed && !self.cx.plan.restartable {
            return Err(Refusal::Conflict(
                "the run completed, and is not `restartable`".to_owned(),
            ));
        }
        self.rewind_to(0, start);
        self.begin();
        Ok(())
    }

    pub fn rerun(&mut self, rerun: Rerun) -> Result<(), Refusal> {
        if !self.run.status.is_final() {
            return Err(self.wrong_status("be rerun"));
        }
        let mut start = self.run.start.clone();
        start.input = rerun.input.unwrap_or(start.input);
        start.correlation_id = rerun.correlation_id.or(start.correlation_id);
        let Some(from) = rerun.from else {
            self.rewind_to(0, start);
            self.begin();
            return Ok(());
        };
        let target =
            self.existing(from).map_err(|refusal| Refusal::Invalid(refusal.to_string()))?;
        let (first, frame) = (target.first_attempt, target.spec.frame);
        if let Some(undone) = self.run.first_undone().filter(|&undone| undone < first) {
            let step = self.run.full_reference(self.task(undone));
            return Err(Refusal::Conflict(format!(
                "the step {step} was undone: rerun from there, or from before it"
            )));
        }
        if target.is_in_undo {
            return Err(Refusal::Invalid("an undo cannot be rerun: retry the run".to_owned()));
        }
        let is_approval = |task: &Task| {
            let was_asked = task.rulings.iter().any(|(_, it)| it.hook.is_none());
            !task.dropped && task.kind() == TaskKind::Approval && was_asked
        };
        if self.run.tasks.iter().take(first).any(is_approval) {
            let why = "an earlier approval was for one go: rerun from that approval";
            return Err(Refusal::Conflict(why.to_owned()));
        }
        if target.kind() == TaskKind::Approval && rerun.task_input.is_some() {
            let why = "an approval must show what the run will do: give `workflowInput` instead";
            return Err(Refusal::Invalid(why.to_owned()));
        }
        if target.spec.role.is_some() {
            if rerun.task_input.is_some() {
                let why =
                    "an agent decides the input of its own tasks: rerun from the agent's step";
                return Err(Refusal::Invalid(why.to_owned()));
            }
            // The agent schedules again whichever of its tasks are missing.
            self.rewind_to(first, start);
            self.revive_failed_tasks(false);
            return Ok(());
        }
        // A DYNAMIC task chooses afresh, but a task made by FORK_JOIN_DYNAMIC is not in the plan,
        // so it keeps the definition that it was given.
        let is_forked = self.cx.plan.find(&target.spec.reference).is_none();
        let definition = target.spec.definition.clone().filter(|_| is_forked);
        let node = match self.cx.plan.find(&target.spec.reference) {
            Some(id) => std::borrow::Cow::Borrowed(&self.cx.plan.nodes[id]),
            None => (self.run.node(self.cx.plan, target))
                .map_err(|why| Refusal::Invalid(why.to_string()))?,
        };
        self.rewind_to(first, start);
        self.schedule(
            &node,
            Attempt { frame, definition, input: rerun.task_input, ..Attempt::default() },
        );
        self.revive_failed_tasks(false);
        Ok(())
    }

    /// Has the run skip a task that it has not come to yet.
    pub fn skip(&mut self, reference: &str, output: Option<Json>) -> Result<(), Refusal> {
        if self.run.status != RunStatus::Running {
            return Err(self.wrong_status("skip a task"));
        }
        let Some(node) = self.cx.plan.find(reference) else {
            return Err(Refusal::NotFound(format!("the workflow has no task \"{reference}\"")));
        };
        if matches!(self.cx.plan.nodes[node].kind, Kind::Approval(_)) {
            return Err(Refusal::Forbidden("an approval cannot be skipped: approve it".to_owned()));
        }
        if self.cx.plan.nodes[node].kind.task_kind().is_lane()
            || self.cx.plan.nodes[node].step.is_undo
        {
            return Err(Refusal::Invalid(format!(
                "\"{reference}\" is no step that can be skipped"
            )));
        }
        if self.run.current(reference).is_some() {
            return Err(Refusal::Conflict(format!("task \"{reference}\" is already scheduled")));
        }
        let output = output.unwrap_or_else(empty);
        self.check_size("the task's output", &output).map_err(Refusal::Invalid)?;
        self.emit(Event::SkipOrdered { reference: reference.to_owned(), output });
        Ok(())
    }

    fn rewind_to(&mut self, from: TaskNo, start: Start) {
        self.cancel_open_tasks(false);
        self.emit(Event::Rewound { from, by_name: false });
        self.emit(Event::Started(Box::new(start)));
        self.reopen();
    }

    fn reopen(&mut self) {
        self.emit(Event::Resumed);
        self.await_turn();
        if self.run.start.parent.is_some() {
            self.emit(Event::Called(None, Intent::ReopenParent));
        }
    }
}
