//! Deadlines: which comes next, and what happens when it expires.

use convoke_calls::{Cause, Failure, Millis, RunStatus, TaskNo, TaskStatus};
use convoke_plan::OnTimeout;

use crate::decide::{Decision, Ending};
use crate::state::{Hold, Run, Task, least};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Expiry {
    /// Sorts first, so that a wait which ends at the same moment as its timeout does not time out.
    Alarm,
    Approval,
    Deadline,
    /// This and the next four hold the duration that ran out.
    Attempt(Millis),
    Poll(Millis),
    Total(Millis),
    Response(Millis),
    Duration(Millis),
    /// Sorts last, since it is needless for a task that times out then.
    Unpolled,
}

impl Task {
    pub(crate) fn next_expiry(&self) -> Option<(Millis, Expiry)> {
        // The task's own timeouts do not run while it waits for room, hooks or approval: a timeout would
        // repeat finished work, or ask for the approval again.
        match self.hold {
            Hold::Approval(expires) => return expires.map(|at| (at, Expiry::Approval)),
            _ if self.is_withheld || self.is_deferred => return None,
            _ if self.delegation.as_ref().is_some_and(|it| it.expired.is_some()) => return None,
            _ => {}
        }
        let timeouts = &self.spec.timeouts;
        let after = |from: Option<Millis>, span: Option<Millis>, expiry: fn(Millis) -> Expiry| {
            from.zip(span).map(|(from, span)| (from.saturating_add(span), expiry(span)))
        };
        let alarm = match self.hold {
            Hold::Alarm(at) | Hold::EarlierCall(Some(at)) => Some((at, Expiry::Alarm)),
            _ => None,
        };
        // A task that is due but has not begun must be in a paused run, so it cannot time out.
        let is_paused = self.started.is_none() && self.hold == Hold::Nothing;
        let is_offered = self.started.is_none() && matches!(self.hold, Hold::Call(_));
        let cleared = self.rulings.last().map_or(0, |(at, _)| *at);
        let due = self.activated.max(self.scheduled + self.spec.delay).max(cleared);
        let unpolled_since = is_offered.then_some(due);
        let silent_since = (self.status == TaskStatus::InProgress).then_some(self.updated);
        let longest = self.delegation.as_ref().and_then(|delegation| delegation.longest);
        let extended = |(at, expiry): (Millis, Expiry)| (at.max(self.extended_to), expiry);
        let expiries = [
            alarm,
            after(self.started, timeouts.deadline, |_| Expiry::Deadline),
            after(self.started, timeouts.attempt, Expiry::Attempt).map(extended),
            after(unpolled_since, timeouts.poll, Expiry::Poll),
            after((!is_paused).then_some(self.activated), timeouts.total, Expiry::Total),
            after(silent_since, timeouts.response, Expiry::Response).map(extended),
            after(self.started, longest, Expiry::Duration),
            self.next_look_for_worker(due).map(|at| (at, Expiry::Unpolled)),
        ];
        expiries.into_iter().flatten().min()
    }
}

impl Run {
    pub(crate) fn run_deadline(&self) -> Option<Millis> {
        let timeout = self.start.timeout.map(|span| self.resumed.unwrap_or(self.created) + span);
        least(timeout, self.inheritance.deadline).filter(|_| {
            self.status == RunStatus::Running && !self.is_undoing() && !self.awaits_turn()
        })
    }
}

impl Decision<'_> {
    pub(crate) fn expire_deadlines(&mut self) {
        while let Some(at) = self.run.next_deadline().filter(|&at| at <= self.cx.now) {
            match self.run.index.timers.first() {
                Some(&(first, task)) if first == at => {
                    if let Some((_, expiry)) = self.task(task).next_expiry() {
                        self.expire(task, expiry);
                    }
                }
                _ if self.run.inheritance.deadline == Some(at) => {
                    self.end_run(Ending::caused(
                        Cause::BudgetExceeded,
                        "the budget's `time` is up",
                    ));
                }
                _ => {
                    let seconds = self.run.start.timeout.unwrap_or(0) / 1000;
                    let reason = format!("the run took longer than its timeoutSeconds, {seconds}");
                    self.abort(RunStatus::TimedOut, reason, None);
                }
            }
        }
    }

    /// False if the task still has some of the time for all its attempts.
    pub(crate) fn expire_total(&mut self, number: TaskNo) -> bool {
        let task = self.task(number);
        let is_up = |span: &Millis| task.activated.saturating_add(*span) <= self.cx.now;
        let spent = task.spec.timeouts.total.filter(is_up);
        spent.map(|span| self.expire(number, Expiry::Total(span))).is_some()
    }

    fn expire(&mut self, task: TaskNo, expiry: Expiry) {
        let (what, setting, span) = match expiry {
            Expiry::Alarm => return self.hold(task, Hold::Nothing),
            Expiry::Approval => return self.expire_approval(task),
            Expiry::Deadline => return self.reach_deadline(task),
            Expiry::Unpolled => return self.look_for_worker(task),
            Expiry::Attempt(_) | Expiry::Response(_) if self.extend_after_outage(task) => return,
            Expiry::Attempt(span) => ("the attempt did not end", "timeoutSeconds", span),
            Expiry::Poll(span) => ("no worker polled the task", "pollTimeoutSeconds", span),
            Expiry::Total(span) => ("the attempts did not end", "totalTimeoutSeconds", span),
            Expiry::Response(span) => ("no response came", "responseTimeoutSeconds", span),
            Expiry::Duration(span) => ("the agent did not finish", "maxDurationSeconds", span),
        };
        let is_steps =
            self.cx.plan.is_flow && matches!(expiry, Expiry::Attempt(_) | Expiry::Poll(_));
        let setting = if is_steps { "timeout" } else { setting };
        let reason = format!("{what} within {} s, the task's {setting}", span as f64 / 1000.0);
        if self.guard_at_timeout(task, &reason) {
            return;
        }
        // An SDK's function is retried unasked, and must not be while it may still be running.
        let is_terminal = matches!(expiry, Expiry::Duration(_))
            || matches!(expiry, Expiry::Attempt(_)) && self.task(task).worker_terms.is_some();
        let status =
            if is_terminal { TaskStatus::FailedWithTerminalError } else { TaskStatus::TimedOut };
        let is_handled = self.task(task).is_tool_call()
            || self.node(task).is_some_and(|node| node.on_error.is_some());
        if is_handled && self.task(task).may_have_own_run() {
            return self.expire_delegation(task, status, reason);
        }
        self.fail(task, Failure::new(status, &reason));
        let ends_run = !is_terminal
            && !matches!(expiry, Expiry::Response(_))
            && !self.run.status.is_final()
            && !self.run.is_undoing()
            && self.node(task).is_some_and(|node| node.policy.on_timeout == OnTimeout::EndRun);
        if ends_run {
            let reference = self.run.full_reference(self.task(task));
            self.abort(RunStatus::TimedOut, format!("task {reference}: {reason}"), Some(task));
        }
    }
}
