//! A model that is told of a lost call often asks for it again, and the service must know it for a repeat.

use convoke_calls::{Cause, TaskStatus};
use convoke_plan::{CallKind, TaskKind};

use crate::state::{Run, Task};

impl Task {
    /// Whether it ended with no word of what came of its call.
    pub(super) fn may_have_taken_effect(&self) -> bool {
        let was_cut_off = self.outcome() == Some(Cause::TimedOut) && self.started.is_some();
        was_cut_off
            || self.status != TaskStatus::Completed
                && self.usage.is_some_and(|it| it.calls_in_doubt > 0)
    }
}

impl Run {
    /// The idempotency key that the task's call is sent with. A tool call that is the same as its
    /// agent's last such call, which was lost, has that call's key.
    pub fn key_of_call(&self, task: &Task) -> String {
        let first = std::iter::successors(Some(task), |it| self.lost_twin(it)).last();
        self.idempotency_key(first.unwrap_or(task))
    }

    fn lost_twin(&self, task: &Task) -> Option<&Task> {
        let has_key = matches!(task.kind(), TaskKind::Call(CallKind::Http | CallKind::Invoke));
        let frame = task.spec.frame.filter(|_| has_key && task.is_tool_call())?;
        let earlier =
            self.members(frame.owner).map(|(_, it)| it).filter(|it| it.iteration() < frame.pass);
        let is_same =
            |it: &&Task| it.spec.name == task.spec.name && it.spec.input == task.spec.input;
        let last =
            earlier.filter(is_same).last().filter(|it| it.status != TaskStatus::Completed)?;
        let mut attempts = [last].into_iter().chain(self.earlier_attempts(last));
        (attempts.any(Task::may_have_taken_effect) || self.lost_twin(last).is_some())
            .then_some(last)
    }
}
