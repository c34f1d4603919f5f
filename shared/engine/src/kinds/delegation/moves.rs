//! Carries out the moves of a delegation.

use convoke_calls::{Failure, Follow, Millis, RunStatus, TaskNo, TaskStatus};
use convoke_plan::TaskKind;
use serde_json::Value;

use super::machine::{Move, Progress, ReplyTo, State, transition};
use crate::decide::{Decision, ROUND};
use crate::kinds::as_count;
use crate::log::{Ended, Event};
use crate::state::{Delegation, Hold, Intent, Order, Task};

const FIRST_POLL: Millis = 250;
const LONGEST_USUAL_POLL: Millis = 300_000;
const LONGEST_BACKSTOP: Millis = 6 * 3_600_000;

impl Task {
    pub(super) fn setting(&self, key: &str, default: u64) -> u64 {
        as_count(&self.spec.input[key]).map_or(default, |value| value.max(1))
    }

    fn poll_interval(&self, now: Millis) -> Millis {
        if self.kind() != TaskKind::SubWorkflow {
            // Unless the interval is written, a change is seen within a tenth of the silence before it.
            let grown = (now.saturating_sub(self.updated) / 10).min(LONGEST_USUAL_POLL) / 1000;
            let interval = |least| self.setting("pollIntervalSeconds", grown.max(least));
            let seconds = match self.delegation.as_ref().and_then(|d| d.follow) {
                Some(Follow::Push) => self.setting("pushBackstopPollSeconds", interval(60)),
                _ => interval(5),
            };
            return seconds.saturating_mul(1000);
        }
        // A child sends its parent a hint, so polls are only a backstop. They grow less frequent,
        // so that the parent can stay idle.
        (now.saturating_sub(self.activated) / 4).clamp(ROUND, LONGEST_BACKSTOP)
    }
}

impl Decision<'_> {
    pub(super) fn make_move(&mut self, task: TaskNo, next: Move) {
        match next {
            Move::Ignore => {}
            // A failed run lets working agents finish, but sends no new message.
            Move::Send if self.run.status.is_final() => {
                self.end_task(Ended::new(task, TaskStatus::Canceled));
            }
            Move::Send => self.call_remote(task, Intent::Send),
            Move::CancelRemote => self.call_remote(task, Intent::Cancel),
            Move::ResumeRemote => {
                self.withdraw_cancels(task);
                // The run may have completed already, and then sends no hint.
                self.change_delegation(task, |it| {
                    (it.is_predecessors, it.has_hint) = (false, true)
                });
                self.call_remote(task, Intent::RetryChild);
            }
            Move::PollNow => self.poll(task, 0),
            Move::PollLater => self.poll(task, self.task(task).poll_interval(self.cx.now)),
            Move::NoteHint => self.change_delegation(task, |it| it.has_hint = true),
            Move::Follow(progress, reply_to) => self.follow(task, progress, reply_to),
            Move::Complete(output) => self.complete_delegation(task, output),
            Move::Fail(failure) => {
                if failure.output.is_some() {
                    self.note_finished_child(task);
                }
                self.fail(task, failure);
            }
            Move::TimeOut { has_failed } => {
                let expired = self.task(task).delegation.as_ref().and_then(|it| it.expired.clone());
                if let Some((status, why)) = expired {
                    self.fail(task, Failure { confirmed: has_failed, ..Failure::new(status, why) });
                }
            }
            Move::CountFailure(failure) => self.count_failure(task, &failure),
            Move::StartOver { has_failed } => {
                self.change_delegation(task, |it| *it = it.renewed(has_failed))
            }
            Move::TakeResult(child, outcome) => match self.run.awaited_call(task) {
                Some((send, _)) => {
                    self.change_delegation(task, |it| it.remote = Some(child.to_string()));
                    self.outcome(send, outcome);
                }
                None => self.make_move(task, transition(State::Sending, outcome.into())),
            },
            Move::NotePredecessor(remote) => {
                self.change_delegation(task, |it| {
                    (it.remote, it.is_predecessors) = (Some(remote), true)
                });
            }
            Move::NoteRemote(_) if self.task(task).may_have_live_remote() => {}
            Move::NoteRemote(remote) => self.change_delegation(task, |it| it.remote = Some(remote)),
            Move::CancelLate(remote) => {
                self.change_delegation(task, |it| it.remote = Some(remote));
                self.call(task, Intent::Cancel);
            }
            Move::ReleaseChild if self.run.status == RunStatus::Paused => {
                self.steer(task, Order::Resume)
            }
            Move::ReleaseChild => {}
            Move::Reopen { retries } => self.wait_for_child_again(task, retries),
        }
    }

    pub(in crate::kinds) fn change_delegation(
        &mut self,
        task: TaskNo,
        change: impl FnOnce(&mut Delegation),
    ) {
        let Some(mut changed) = self.task(task).delegation.clone() else { return };
        change(&mut changed);
        if self.task(task).delegation.as_ref() != Some(&changed) {
            self.emit(Event::Delegated(task, changed));
        }
    }

    /// An attempt begins with its first call.
    fn call_remote(&mut self, task: TaskNo, intent: Intent) {
        if self.task(task).is_open() && self.task(task).started.is_none() {
            self.emit(Event::Began(task));
        }
        self.call(task, intent);
    }

    fn poll(&mut self, task: TaskNo, first: Millis) {
        if first > ROUND {
            return self.hold(task, Hold::Alarm(self.cx.now.saturating_add(first)));
        }
        let every = self.task(task).poll_interval(self.cx.now);
        self.call_remote(task, Intent::Poll { first, every });
    }

    fn complete_delegation(&mut self, task: TaskNo, mut output: Value) {
        self.note_finished_child(task);
        if output.as_object_mut().and_then(|it| it.shift_remove(Delegation::STAFFS)).is_some() {
            self.change_delegation(task, |delegation| delegation.is_staffs = true);
        }
        // A flow's step gives the child's output alone. The task's record has the link.
        if let Some(fields) = output.as_object_mut().filter(|_| self.cx.plan.is_flow) {
            fields.shift_remove("subWorkflowId");
        }
        if let Some(node) = self.node(task) {
            self.complete(task, &node, output);
        }
    }

    /// A child that ends in its first commit is never reported as working, so its id is derived.
    fn note_finished_child(&mut self, task: TaskNo) {
        if self.task(task).kind() != TaskKind::SubWorkflow {
            return;
        }
        let child = self.run.unkeyed_child(self.task(task)).to_string();
        self.change_delegation(task, |delegation| {
            if delegation.key.is_none() {
                delegation.remote.get_or_insert(child);
            }
        });
    }

    fn follow(&mut self, task: TaskNo, progress: Progress, reply_to: ReplyTo) {
        let Progress { remote, output, follow } = progress;
        let before = self.task(task).delegation.as_deref().cloned().unwrap_or_default();
        let follow = match (before.follow, follow) {
            // A reopened child may still have an old result on its way, so keep polling it.
            (Some(earlier), Follow::Notice) => earlier,
            // Only the send knows whether the agent agreed to push.
            (Some(Follow::Push), Follow::Poll) => Follow::Push,
            _ => follow,
        };
        self.change_delegation(task, |delegation| {
            (delegation.remote, delegation.follow) = (Some(remote), Some(follow));
            delegation.round += u32::from(delegation.is_asking);
            (delegation.is_asking, delegation.answer) = (false, None);
            (delegation.has_hint, delegation.resumes, delegation.poll_failures) = (false, false, 0);
        });
        // The run was paused while the child was being started or retried, so pause it now.
        if reply_to != ReplyTo::Poll && self.run.status == RunStatus::Paused {
            self.steer(task, Order::Pause);
        } else if reply_to == ReplyTo::Send && self.run.resumed > self.task(task).started {
            // Or it was paused and resumed meanwhile, which may have held the child's calls back.
            self.steer(task, Order::Resume);
        }
        if *self.task(task).output != output && self.check_size("the output", &output).is_ok() {
            self.emit(Event::Progressed(task, Some(output.into())));
        }
        match follow {
            Follow::Notice => self.hold(task, Hold::Child),
            Follow::Stream => self.poll(task, 0),
            Follow::Poll | Follow::Hint | Follow::Push if before.has_hint => self.poll(task, 0),
            Follow::Poll if reply_to == ReplyTo::Send => self.poll(task, FIRST_POLL),
            Follow::Poll | Follow::Hint | Follow::Push => self.make_move(task, Move::PollLater),
        }
    }

    fn count_failure(&mut self, number: TaskNo, failure: &Failure) {
        let task = self.task(number);
        let failures = task.delegation.as_ref().map_or(0, |it| it.poll_failures) + 1;
        if u64::from(failures) >= task.setting("maxPollFailures", 30) {
            let why = format!(
                "{failures} polls in a row failed, the task's maxPollFailures: {}",
                failure.reason
            );
            return self.fail(number, Failure::terminal(why));
        }
        let wait = task.poll_interval(self.cx.now).max(failure.retry_after.unwrap_or(0));
        self.change_delegation(number, |delegation| delegation.poll_failures = failures);
        self.poll(number, wait);
    }

    /// Withdraws the cancels that any attempt of the task has on their way. False if there was none.
    fn withdraw_cancels(&mut self, task: TaskNo) -> bool {
        let calls = self.run.calls_of_attempts(self.task(task).first_attempt);
        let cancels = calls.filter(|(_, call)| call.intent == Intent::Cancel);
        let cancels = Vec::from_iter(cancels.map(|(number, _)| number));
        cancels.iter().for_each(|&cancel| self.emit(Event::Answered(cancel)));
        !cancels.is_empty()
    }

    fn wait_for_child_again(&mut self, task: TaskNo, retries: bool) {
        // The withdrawn cancel would have ended any pause that this run sent the child.
        if self.withdraw_cancels(task) && self.run.status == RunStatus::Running {
            self.steer(task, Order::Resume);
        }
        self.emit(Event::Reopened(task));
        // Its time begins anew. Otherwise it would time out at once, and a retry would start the child afresh.
        if self.task(task).started.is_some() {
            self.emit(Event::LetThrough(task));
        }
        self.run.join_progress.0.clear();
        self.change_delegation(task, |delegation| {
            (delegation.has_failed, delegation.is_predecessors) = (false, false);
            (delegation.follow, delegation.expired) = (Some(Follow::Hint), None);
        });
        if retries {
            self.call(task, Intent::RetryChild);
        }
    }
}
