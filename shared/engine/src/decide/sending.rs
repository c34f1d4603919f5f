//! A call that has no answer and no refusal: it waits for room, or was sent and is in doubt.

use convoke_calls::{CallNo, Cause, Failure, Fate, Millis, Outcome, RunId, TaskNo};
use convoke_plan::{Approval, OnDoubt, Plan};

use crate::decide::Decision;
use crate::log::Event;
use crate::state::{Hold, Intent, PendingCall, Ruling, Run, Task, Usage, Verdict, least};

/// Whoever may approve at all can say whether a call in doubt is made again.
pub(crate) static REPEAT: Approval = Approval {
    approvers: Vec::new(),
    expires: None,
    notify: None,
    allow_self: true,
    editable: Vec::new(),
};

impl Run {
    /// Whether the task's call may not be repeated unasked.
    pub fn is_guarded(&self, plan: &Plan, task: TaskNo) -> bool {
        self.node(plan, &self.tasks[task]).is_ok_and(|it| it.policy.on_doubt != OnDoubt::Repeat)
    }

    /// Whether the call has waited for its worker so long that its timeouts should begin anew.
    pub fn has_lost_time(&self, call: CallNo, now: Millis) -> bool {
        let lost_by = |task: &Task| {
            let (timeouts, since) =
                (&task.spec.timeouts, task.started?.max(self.calls.get(&call)?.since));
            Some(now.saturating_sub(since) > least(timeouts.attempt, timeouts.response)? / 10)
        };
        self.task_to_gate(call).and_then(|task| lost_by(&self.tasks[task])).unwrap_or(false)
    }

    /// Whether it ended with such a call in doubt, which running it afresh would repeat.
    pub fn has_left_doubt(&self) -> bool {
        !self.index.tolerated_doubts.is_empty()
            || self.last_failures().any(|task| task.cause == Some(Cause::InDoubt))
    }

    /// Whether it has left a doubt, or will once a cancel reaches it.
    pub fn holds_doubt(&self, plan: &Plan) -> bool {
        self.has_left_doubt() || self.open_tasks().any(|(task, _)| self.is_in_doubt(plan, task))
    }

    /// The runs that its tasks follow, or stopped following before their result came.
    pub fn unfinished_children(&self) -> impl Iterator<Item = RunId> {
        let open = self.open_tasks().map(|(_, task)| task);
        let waiting = open.chain(self.last_failures()).filter(|task| task.may_have_live_remote());
        waiting.filter_map(|task| self.possible_child(task))
    }

    fn last_failures(&self) -> impl Iterator<Item = &Task> {
        let failed = self.index.failed.iter().map(|&task| &self.tasks[task]);
        failed.filter(|task| task.stands_failed())
    }

    /// The task's call, if it is one that a worker may be making now.
    fn call_in_flight(&self, task: TaskNo) -> Option<CallNo> {
        let (number, call) = self.awaited_call(task)?;
        let is_out = matches!(call.intent, Intent::Perform | Intent::Send) && !call.is_deferred;
        is_out.then_some(number)
    }

    /// Whether ending this open task would leave a call that may not be repeated in doubt.
    pub(crate) fn is_in_doubt(&self, plan: &Plan, number: TaskNo) -> bool {
        let task = &self.tasks[number];
        let is_asking = task.is_deferred && matches!(task.hold, Hold::Approval(_));
        let is_out = task.awaits_report
            || matches!(task.hold, Hold::EarlierCall(_))
            || self.call_in_flight(number).is_some();
        is_asking || is_out && self.is_guarded(plan, number)
    }
}

impl Decision<'_> {
    /// False if the failure is to end the attempt, as any other does.
    pub(crate) fn take_fate(
        &mut self,
        task: TaskNo,
        call: &PendingCall,
        failure: &Failure,
    ) -> bool {
        match failure.fate {
            Some(Fate::Deferred) if self.task(task).is_deferred => {}
            // Its timer is late. It must not take room for a call that would time out as it begins.
            Some(Fate::Deferred) if self.expire_total(task) => {}
            Some(Fate::Deferred) => self.emit(Event::Deferred(task, failure.reason.clone())),
            Some(Fate::Lost) => return self.guard_against_repeat(task, &failure.reason),
            // A worker ends the deferral before it sends, so this one had sent nothing.
            Some(Fate::Interrupted) if call.is_deferred => {}
            Some(Fate::Interrupted) if self.guard_against_repeat(task, &failure.reason) => {}
            Some(Fate::Interrupted) => self.call(task, call.intent.clone()),
            Some(Fate::Busy) | None => return false,
        }
        true
    }

    /// A call that has waited, for room or in a queue, is about to be sent. False if it is no longer wanted.
    pub fn start_clock(&mut self, call: CallNo) -> bool {
        let task = self.run.calls.get(&call).and_then(|it| it.task);
        let Some(task) = task.filter(|&it| self.task(it).hold == Hold::Call(call)) else {
            return false;
        };
        if self.task(task).is_deferred {
            self.emit(Event::Began(task));
        } else if self.run.has_lost_time(call, self.cx.now) {
            self.emit(Event::LetThrough(task));
        }
        true
    }

    fn is_sending(&self, task: TaskNo) -> bool {
        self.run.call_in_flight(task).is_some_and(|call| self.was_sent(call))
    }

    /// Whether ending the task now would leave its guarded call in doubt.
    pub(crate) fn would_leave_doubt(&self, task: TaskNo) -> bool {
        self.run.is_in_doubt(self.cx.plan, task)
            && self.run.call_in_flight(task).is_none_or(|call| self.was_sent(call))
    }

    /// The task's time is up. False if it may be made again, as after any timeout.
    pub(crate) fn guard_at_timeout(&mut self, task: TaskNo, why: &str) -> bool {
        if self.task(task).awaits_report {
            self.emit(Event::Spent(task, Usage::doubt()));
            return self.guard_against_repeat(task, why);
        }
        if self.is_sending(task) {
            return self.guard_against_repeat(task, why);
        }
        // An agent may still finish what it was sent, whatever it says to a cancel.
        let is_guarded =
            self.task(task).may_have_live_remote() && self.run.is_guarded(self.cx.plan, task);
        if is_guarded {
            self.give_up_in_doubt(task, why);
        }
        is_guarded
    }

    /// Applies `on_doubt` to a call that is lost for this reason. False if it may be repeated.
    pub(crate) fn guard_against_repeat(&mut self, task: TaskNo, why: &str) -> bool {
        match self.node(task).map(|node| node.policy.on_doubt) {
            Some(OnDoubt::Repeat) => return false,
            Some(OnDoubt::Fail) => self.give_up_in_doubt(task, why),
            Some(OnDoubt::Ask) => {
                let question = format!("This call may have taken effect: {why}. Make it again?");
                self.emit(Event::Deferred(task, question.clone()));
                self.ask(task, Ruling::new(None, Verdict::Ask, Some(question)), &REPEAT);
            }
            None => {}
        }
        true
    }

    /// A person has answered. If the call has succeeded meanwhile, that settles it.
    pub(crate) fn settle_doubt(&mut self, number: TaskNo, refusal: Option<String>) {
        let task = self.task(number);
        let late = task.late_output.clone().filter(|_| task.succeeded_late);
        match (late.zip(self.node(number)), refusal) {
            (Some((output, node)), _) => {
                self.emit(Event::Began(number));
                self.take_result(number, &node, Outcome::Completed((*output).clone()));
            }
            (None, Some(why)) => self.give_up_in_doubt(number, &why),
            (None, None) if self.task(number).awaits_report => {
                self.emit(Event::Began(number));
                self.emit(Event::Returned(number, 0));
            }
            (None, None) => self.hold(number, Hold::Nothing),
        }
    }

    fn give_up_in_doubt(&mut self, task: TaskNo, why: &str) {
        let why = format!("the call may have taken effect, and is not made again: {why}");
        self.fail(task, Cause::InDoubt.failure(&why));
    }
}
