//! Deadlines: which comes next, and what its passing means.

use convoke_plan::OnTimeout;

use crate::{Decision, Failure, Hold, Millis, Run, RunStatus, Task, TaskNo, TaskStatus};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Expiry {
    /// First, so that a wait that ends with its timeout has ended in time.
    Alarm,
    /// Each of the rest holds the span that ran out.
    Attempt(Millis),
    Poll(Millis),
    Total(Millis),
    Response(Millis),
    Duration(Millis),
}

impl Task {
    pub(crate) fn next_expiry(&self) -> Option<(Millis, Expiry)> {
        let timeouts = &self.spec.timeouts;
        let after = |from: Option<Millis>, span: Option<Millis>, expiry: fn(Millis) -> Expiry| {
            from.zip(span).map(|(from, span)| (from.saturating_add(span), expiry(span)))
        };
        let alarm = if let Hold::Alarm(at) = self.hold { Some((at, Expiry::Alarm)) } else { None };
        // A paused run withholds a task that is due, and no clock runs against it then.
        let is_withheld = self.started.is_none() && self.hold == Hold::Nothing;
        let is_offered = self.started.is_none() && matches!(self.hold, Hold::Call(_));
        let unpolled_since =
            is_offered.then_some(self.activated.max(self.scheduled + self.spec.delay));
        let silent_since = (self.status == TaskStatus::InProgress).then_some(self.updated);
        let longest = self.delegation.as_ref().and_then(|delegation| delegation.longest);
        let expiries = [
            alarm,
            after(self.started, timeouts.attempt, Expiry::Attempt),
            after(unpolled_since, timeouts.poll, Expiry::Poll),
            after((!is_withheld).then_some(self.activated), timeouts.total, Expiry::Total),
            after(silent_since, timeouts.response, Expiry::Response),
            after(self.started, longest, Expiry::Duration),
        ];
        expiries.into_iter().flatten().min()
    }
}

impl Run {
    pub(crate) fn run_deadline(&self) -> Option<Millis> {
        let timeout = self.start.timeout.filter(|_| self.status == RunStatus::Running)?;
        Some(self.resumed.unwrap_or(self.created) + timeout)
    }
}

impl Decision<'_> {
    pub(crate) fn expire_deadlines(&mut self) {
        while let Some(at) = self.run.next_deadline().filter(|&at| at <= self.cx.now) {
            match self.run.index.timers.first() {
                Some(&(first, task)) if first == at => self.expire(task),
                _ => {
                    let seconds = self.run.start.timeout.unwrap_or(0) / 1000;
                    let reason = format!("the run took longer than its timeoutSeconds, {seconds}");
                    self.abort(RunStatus::TimedOut, reason, None);
                }
            }
        }
    }

    fn expire(&mut self, task: TaskNo) {
        let Some((_, expiry)) = self.task(task).next_expiry() else { return };
        let (what, setting, span) = match expiry {
            Expiry::Alarm => return self.hold(task, Hold::Nothing),
            Expiry::Attempt(span) => ("the attempt did not end", "timeoutSeconds", span),
            Expiry::Poll(span) => ("no worker polled the task", "pollTimeoutSeconds", span),
            Expiry::Total(span) => ("the attempts did not end", "totalTimeoutSeconds", span),
            Expiry::Response(span) => ("no response came", "responseTimeoutSeconds", span),
            Expiry::Duration(span) => ("the agent did not finish", "maxDurationSeconds", span),
        };
        let reason = format!("{what} within {} s, the task's {setting}", span / 1000);
        if let Expiry::Duration(_) = expiry {
            return self.fail(task, Failure::terminal(reason));
        }
        self.fail(task, Failure::new(TaskStatus::TimedOut, &reason));
        let ends_run = !matches!(expiry, Expiry::Response(_))
            && !self.run.status.is_final()
            && self.node(task).is_some_and(|node| node.policy.on_timeout == OnTimeout::EndRun);
        if ends_run {
            let reference = self.run.full_reference(self.task(task));
            self.abort(RunStatus::TimedOut, format!("task {reference}: {reason}"), Some(task));
        }
    }
}
