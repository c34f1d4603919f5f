//! An answer can outlive its attempt: the call was still in flight, or hooks were still checking
//! the answer, when the attempt was cancelled or timed out. A later attempt takes that answer rather
//! than pay for another.

use convoke_calls::{Millis, Outcome, TaskNo, TaskStatus};
use convoke_plan::{Node, Phase};

use crate::decide::{Decision, Effect};
use crate::log::Event;
use crate::state::{Hold, Run, Task, least};

impl Task {
    /// When a call that it had made would have timed out.
    fn call_deadline(&self) -> Option<Millis> {
        let longest = self.delegation.as_ref().and_then(|delegation| delegation.longest);
        let span = least(least(self.spec.timeouts.attempt, self.spec.timeouts.response), longest)?;
        Some(self.started?.saturating_add(span))
    }
}

impl Run {
    /// The earlier attempts whose answers would do for `task` and have not been used, newest first.
    fn attempts_asking_the_same<'a>(
        &'a self,
        task: &'a Task,
        node: &Node,
    ) -> impl Iterator<Item = &'a Task> + use<'a> {
        // A hook is shown the attempt's own model, so it must get that model's answer.
        let any_model = self.next_hook(task, node, Phase::After).is_none();
        let mut is_used = false;
        let unused = self.earlier_attempts(task).take_while(move |earlier| {
            // An attempt that began and made no call took an answer from before it.
            !std::mem::replace(&mut is_used, earlier.started.is_some() && !earlier.has_called)
        });
        unused.filter(move |earlier| {
            earlier.asks_the_same_as(task, any_model)
                && self.message_id(earlier) == self.message_id(task)
        })
    }
}

impl Decision<'_> {
    /// For an attempt that is about to begin: takes an earlier one's answer, or waits for it. False
    /// if there is none to be had, so that the attempt must make its own call.
    pub(crate) fn use_earlier_answer(&mut self, number: TaskNo, node: &Node) -> bool {
        let task = self.task(number);
        // A run of this deployment keeps its result, and is asked for it again.
        if task.spec.retry_of.is_none() || task.delegation.as_ref().is_some_and(|it| it.is_local) {
            return false;
        }
        let is_delegation = task.delegation.is_some();
        let answer = self.run.attempts_asking_the_same(task, node).find_map(|earlier| {
            let late = || {
                Some((
                    earlier.late_output.clone().filter(|_| earlier.succeeded_late)?,
                    is_delegation,
                ))
            };
            earlier.has_unchecked_answer.then(|| (earlier.output.clone(), true)).or_else(late)
        });
        let Some((output, is_final)) = answer else {
            return self.wait_for_earlier_call(number, node) || self.guard_cancelled_doubt(number);
        };
        self.emit(Event::Began(number));
        match is_final {
            true => self.complete(number, node, (*output).clone()),
            // With `asyncComplete`, a request's reply is only an acknowledgement.
            false => self.take_result(number, node, Outcome::Completed((*output).clone())),
        }
        true
    }

    /// A cancel that overtook a doubt has not settled it, so `on_doubt` applies to the retry.
    fn guard_cancelled_doubt(&mut self, number: TaskNo) -> bool {
        let task = self.task(number);
        let is_in_doubt = (self.run.earlier_attempts(task))
            .take_while(|it| it.status == TaskStatus::Canceled)
            .any(|it| it.awaits_report || it.usage.is_some_and(|usage| usage.calls_in_doubt > 0));
        is_in_doubt
            && !task.is_deferred
            && self.guard_against_repeat(number, "it was lost before the run was stopped")
    }

    /// Waits for the call of a cancelled attempt, for as long as that attempt would have.
    fn wait_for_earlier_call(&mut self, number: TaskNo, node: &Node) -> bool {
        let (run, now) = (&*self.run, self.cx.now);
        let in_flight =
            run.attempts_asking_the_same(&run.tasks[number], node).find_map(|earlier| {
                let call = earlier.abandoned_call.filter(|call| run.calls.contains_key(call));
                let until = match call {
                    Some(_) => earlier.call_deadline(),
                    None if earlier.awaits_report => earlier.report_deadline(),
                    None => return None,
                };
                let has_time = until.is_none_or(|until| until > now);
                (earlier.status == TaskStatus::Canceled && has_time).then_some((call, until))
            });
        let Some((call, until)) = in_flight else { return false };
        // Dispatch the call again, so that if its worker has crashed, another finds out at once.
        self.effects.extend(call.map(Effect::Call));
        self.hold(number, Hold::EarlierCall(until));
        true
    }

    /// Lets the next attempt go on, now that the call of the ended `task` is no longer in flight.
    /// `lost` says why, if that call is in doubt.
    pub(crate) fn release_next_attempt(&mut self, task: TaskNo, lost: Option<&str>) {
        let newest =
            self.run.attempts_under(self.task(task).item, &self.task(task).spec.reference).next();
        if let Some(newest) =
            newest.filter(|&it| matches!(self.task(it).hold, Hold::EarlierCall(_)))
            && !lost.is_some_and(|why| self.guard_against_repeat(newest, why))
        {
            self.hold(newest, Hold::Nothing);
        }
    }
}
