//! Gives tasks the results that a fork or a retry has kept for them.

use convoke_calls::{TaskNo, TaskStatus};
use convoke_plan::{Kind, Node};

use crate::decide::{Attempt, Decision};
use crate::log::{Ended, Event};
use crate::state::{KeptResult, KeptResults, Scheduled, Start, Task, empty};

impl Decision<'_> {
    /// As `start`, with the results that the run keeps from another.
    pub fn start_with(&mut self, start: Start, kept: KeptResults) -> bool {
        let is_new = !self.run.is_started();
        if is_new {
            self.emit(Event::Started(Box::new(start)));
            if !kept.is_empty() {
                self.emit(Event::ResultsKept(kept));
            }
            self.await_turn();
            self.begin();
        }
        is_new
    }

    /// Schedules the attempt with the result that was kept for it. False if none fits.
    pub(crate) fn schedule_from_kept(&mut self, node: &Node, attempt: &Attempt) -> bool {
        if self.run.kept.is_empty() || attempt.retry.is_some() {
            return false;
        }
        let spec = Scheduled { input: empty(), ..attempt.named(node) };
        let found = self.run.kept.get(&self.run.reference_of(&spec));
        let Some(kept) = found
            .filter(|it| it.fits(&spec) && !it.is_asked_again)
            .filter(|it| !it.needs_same_input && it.replaces.is_none())
            .cloned()
        else {
            return false;
        };
        let task = self.run.tasks.len();
        self.emit(Event::Scheduled(Box::new(spec)));
        self.emit(Event::Reused(task));
        if kept.passes.is_none() {
            self.end_as(node, kept.ending(task));
        } else if node.step.when.is_some() {
            self.emit(Event::ConditionMet(task));
        }
        true
    }

    /// Gives a task that is about to begin the result that was kept for its input. False if there is none.
    pub(crate) fn reuse_if_same(&mut self, number: TaskNo, node: &Node) -> bool {
        let task = self.task(number);
        if self.run.kept.is_empty()
            || task.started.is_some()
            || task.is_deferred
            || task.spec.retry_of.is_some()
        {
            return false;
        }
        let is_same = |it: &&KeptResult| {
            it.needs_same_input
                && it.replaces.is_none()
                && it.fits(&task.spec)
                && it.input == task.spec.input
        };
        let Some(kept) = self.run.kept.get(&self.run.full_reference(task)).filter(is_same).cloned()
        else {
            return false;
        };
        if kept.status == TaskStatus::Canceled {
            return self.guard_against_repeat(number, "no result of it was recorded");
        }
        self.emit(Event::Reused(number));
        self.end_as(node, kept.ending(number));
        true
    }

    /// Drops the kept results if this approval got another answer than the original's, since they
    /// may depend on that answer.
    pub(crate) fn reconsider_kept(&mut self, approval: TaskNo) {
        let task = self.task(approval);
        let before = self.run.kept.get(&self.run.full_reference(task));
        if before.is_some_and(|it| {
            (it.status, it.cause) != (task.status, task.cause)
                || it.output.get("args").is_some_and(|args| *args != task.output["args"])
        }) {
            self.emit(Event::ResultsKept(KeptResults::new()));
        }
    }

    /// Ends an open task as `recorded` ended in another run, whatever it waits for.
    pub fn adopt(&mut self, task: TaskNo, recorded: &Task) {
        let Some(node) = self.node(task) else { return };
        self.emit(Event::Reused(task));
        let ended = Ended {
            spent_budget: recorded.followed_run().and(recorded.spent_budget),
            ..KeptResult::of(recorded, recorded.kind()).ending(task)
        };
        self.end_as(&node, ended.with(recorded.output.clone()));
    }

    fn end_as(&mut self, node: &Node, ended: Ended) {
        let Ended { task, status, .. } = ended;
        if status != TaskStatus::Skipped && self.task(task).started.is_none() {
            self.emit(Event::Began(task));
        }
        if matches!(node.kind, Kind::SetVariable) && status == TaskStatus::Completed {
            self.emit(Event::VariablesSet(task));
        }
        self.end_task(ended);
    }
}

impl KeptResult {
    fn ending(self, task: TaskNo) -> Ended {
        Ended { reason: self.reason, cause: self.cause, ..Ended::new(task, self.status) }
    }
}
