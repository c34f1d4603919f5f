//! Work that is handed to an A2A agent or a child run: send once, record the remote task, follow it.
//!
//! `machine` has the states, and the one table of transitions. `moves` carries a transition out, and
//! `opening` gives an attempt its message id. This file turns what happens into inputs.

mod machine;
mod moves;
mod opening;

use convoke_calls::{Follow, Outcome, RunId, TaskNo, TaskStatus};
use convoke_plan::{CallKind, TaskKind};

use self::machine::{Input, Move, State, transition};
pub(super) use self::opening::KEY;
use crate::decide::Decision;
use crate::state::Intent;

impl Decision<'_> {
    /// Does nothing for a task that is no delegation.
    fn apply_to_delegation(&mut self, task: TaskNo, input: Input) {
        if let Some(state) = State::of(self.run, task) {
            self.make_move(task, transition(state, input));
        }
    }

    /// Advances a delegation that waits for nothing.
    pub(super) fn delegate(&mut self, task: TaskNo) {
        self.apply_to_delegation(task, Input::Proceed);
    }

    /// The task's call for `intent` has been answered.
    pub(crate) fn take_remote_reply(&mut self, task: TaskNo, intent: &Intent, outcome: Outcome) {
        let state = self.task(task).delegation.as_ref().and_then(|it| State::awaiting(intent, it));
        if let Some(state) = state {
            self.make_move(task, transition(state, outcome.into()));
        }
    }

    /// The other side says that its task has changed. That is not trusted: it only causes a poll.
    pub fn hint(&mut self, task: TaskNo) {
        self.apply_to_delegation(task, Input::Hint);
    }

    pub fn child_ended(&mut self, task: TaskNo, child: RunId, outcome: Outcome) {
        self.apply_to_delegation(task, Input::ChildEnded(child, outcome));
    }

    /// The reply to a send came after its attempt had ended. It goes to the newest attempt that
    /// has the same message id.
    pub(crate) fn take_late_remote(&mut self, sender: TaskNo, remote: String, follow: Follow) {
        let sent = self.task(sender);
        let is_same_message = |&newest: &TaskNo| {
            self.task(newest).first_attempt == sent.first_attempt
                && self.run.message_id(self.task(newest)) == self.run.message_id(sent)
        };
        let task = self
            .run
            .attempts_under(sent.item, &sent.spec.reference)
            .next()
            .filter(is_same_message)
            .unwrap_or(sender);
        // Only a run of this deployment is followed by hints. Orders and retries must reach it.
        if follow == Follow::Hint {
            self.change_delegation(task, |delegation| delegation.follow = Some(follow));
        }
        self.apply_to_delegation(task, Input::LateRemote(remote));
    }

    /// Cancels a task's run of this deployment, and then ends the task in this way.
    pub(crate) fn expire_delegation(&mut self, task: TaskNo, status: TaskStatus, why: String) {
        self.change_delegation(task, |delegation| delegation.expired = Some((status, why)));
        self.make_move(task, Move::CancelRemote);
    }

    pub(crate) fn end_delegation(&mut self, task: TaskNo) {
        self.apply_to_delegation(task, Input::Ended);
    }

    /// Has a task that ended badly wait for its child again. With `retries`, it has the child retried.
    pub(crate) fn reopen_delegation(&mut self, task: TaskNo, retries: bool) {
        self.apply_to_delegation(task, Input::Reopen { retries });
    }

    /// The remote task ended with no usable answer, so the next attempt may use a new message id.
    pub(crate) fn note_remote_failure(&mut self, task: TaskNo) {
        self.change_delegation(task, |delegation| delegation.has_failed = true);
    }

    /// An agent that answered at once has a task that was never followed.
    pub(crate) fn note_remote_task(&mut self, task: TaskNo, remote: &str) {
        self.change_delegation(task, |delegation| delegation.remote = Some(remote.to_owned()));
    }

    pub(crate) fn is_agent_at_work(&self, number: TaskNo) -> bool {
        let task = self.task(number);
        let is_sending = self.run.awaited_call(number).is_some_and(|(call, _)| self.was_sent(call));
        let has_remote = task.delegation.as_ref().is_some_and(|d| d.remote.is_some());
        let is_at_work = task.started.is_some() && !task.is_withheld && (is_sending || has_remote);
        task.kind() == TaskKind::Call(CallKind::Agent) && is_at_work && !task.awaits_answer()
    }
}
