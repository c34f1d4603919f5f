//! A run that does not complete first undoes its steps: one at a time, the last first.

use convoke_calls::{Cause, Failure, Outcome, RunStatus, TaskId, TaskNo};
use convoke_plan::{Kind, Node};
use serde_json::json;

use crate::decide::{Attempt, Decision, Ending};
use crate::log::Event;
use crate::state::{Finish, Run, Task, Undo};

/// How many failed undos a reason names.
const MOST_NAMED: usize = 20;
const FAILED: &str = "; the undo of ";

impl Run {
    /// How it ended, to end in that way again after more undos.
    pub(crate) fn last_finish(&self) -> Finish {
        // The undos that still stand failed are named anew.
        let reason = self.reason.as_ref().and_then(|it| it.split(FAILED).next()).map(str::to_owned);
        let (status, output, culprit, cause) =
            (self.status, self.output.clone(), self.culprit, self.cause);
        Finish { status, output, reason, culprit, cause, compensates: false, goes_on: false }
    }

    fn name_failed_undos(&self) -> String {
        let name = |(_, undo): (_, &Task)| {
            let step = self.full_reference(&self.tasks[undo.spec.undoes?]);
            Some(format!("{FAILED}{step} failed: {}", self.why(undo)))
        };
        let named: String = self.failed_undos().take(MOST_NAMED).filter_map(name).collect();
        match self.failed_undos().skip(MOST_NAMED).count() {
            0 => named,
            more => format!("{named}; and so did {more} more"),
        }
    }

    /// What the run above is told, once it has asked for this one's steps to be undone.
    pub fn undo_outcome(&self) -> Outcome {
        match self.name_failed_undos() {
            _ if !self.status.is_final() => Outcome::Unchanged,
            none if none.is_empty() => {
                Outcome::Completed(json!({ "undone": self.first_undone().is_some() }))
            }
            named => {
                let named = named.trim_start_matches("; ");
                Failure::terminal(format!("in {} ({}), {named}", self.start.name, self.id)).into()
            }
        }
    }
}

impl Decision<'_> {
    /// Begins the next undo or, with none left, ends the run. False if it must wait.
    pub(crate) fn move_undos(&mut self) -> bool {
        let Some((finish, _)) =
            self.run.undos.under_way.as_ref().filter(|_| self.run.is_between_undos())
        else {
            return false;
        };
        if let Some(undo) = self.run.undos.next() {
            self.begin_undo(undo);
            return true;
        }
        let (mut finish, failed) = ((**finish).clone(), self.run.name_failed_undos());
        if failed.is_empty() && finish.goes_on {
            self.go_on_after_undos();
            return true;
        }
        if !failed.is_empty() {
            finish.reason =
                Some(finish.reason.unwrap_or_else(|| "it was stopped".to_owned()) + &failed);
        }
        self.finish_run(finish);
        true
    }

    fn begin_undo(&mut self, Undo { task, is_childs, repeats }: Undo) {
        let (spec, plan) = (&self.task(task).spec, self.cx.plan);
        let attempt = Attempt { frame: spec.frame, undoes: Some(task), ..Attempt::default() };
        if is_childs {
            let node = Node::bare(&format!("{}:undo-child", spec.reference), Kind::UndoChild);
            let input = repeats.map(|_| json!({ "again": true }));
            return self.schedule(&node, Attempt { input, ..attempt });
        }
        // As a retry it keeps its idempotency key, and takes a late answer.
        let earlier = repeats.filter(|&it| !self.task(it).is_scope());
        match self.node(task).map(|node| node.step.undo) {
            Some(Some(undo)) => match earlier {
                Some(earlier) => self.retry_task(earlier, &plan.nodes[undo], 0),
                None => self.schedule(&plan.nodes[undo], attempt),
            },
            Some(None) => {
                self.abort(RunStatus::Failed, "a step has lost its undo".into(), Some(task))
            }
            None => {}
        }
    }

    /// A run that has ended, and been told of a success since, opens again to undo that too.
    pub(crate) fn undo_late_success(&mut self) {
        let undoes = self.run.status.is_final() && self.run.status != RunStatus::Completed;
        if undoes && !self.run.is_killed && self.run.undos.next().is_some() {
            self.undo_and_end(self.run.last_finish());
        }
    }

    pub(crate) fn undo_and_end(&mut self, finish: Finish) {
        self.emit(Event::Resumed);
        self.emit(Event::Undoing(Box::new(finish)));
    }

    /// The run that started this one did not complete. `asker` is its task that says so, perhaps
    /// more than once. With `repeats`, the undos that failed here are tried again.
    pub fn undo_for_parent(&mut self, asker: TaskId, repeats: bool) {
        if !self.run.status.is_final() || self.run.watchers.contains(&asker) {
            return;
        }
        let repeats = repeats && self.run.failed_undos().next().is_some();
        let finish = match self.run.status {
            RunStatus::Completed if self.run.undos.next().is_some() => {
                let Ending { status, reason, cause, .. } = Ending::caused(
                    Cause::Cancelled,
                    "it was undone, since the run above it did not complete",
                );
                Finish { status, reason, cause, ..self.run.last_finish() }
            }
            _ if repeats => self.run.last_finish(),
            _ => return,
        };
        self.undo_and_end(finish);
        self.watch(asker);
        if repeats {
            self.emit(Event::UndosRepeated);
        }
    }

    /// Decides what follows an undo that has ended. Its failure stops no other.
    pub(crate) fn conclude_undo(&mut self, task: TaskNo, node: &Node) {
        match self.retry_delay(task, node).filter(|_| self.run.is_undoing()) {
            Some(delay) => self.retry_task(task, node, delay),
            None => self.emit(Event::Passed(task)),
        }
    }
}
