//! A call can outlive its attempt, which was cancelled or timed out. The next attempt takes that
//! call's answer rather than pay for another.

use convoke_calls::{Outcome, TaskNo, TaskStatus};
use convoke_plan::{Form, Node};

use crate::decide::{Decision, Effect};
use crate::log::Event;
use crate::state::{Hold, Intent, Run, Task};

impl Run {
    /// The earlier attempts whose calls would answer `task` too, newest first.
    fn attempts_asking_the_same<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        let mut may_go_back = true;
        self.earlier_attempts(task).take_while(move |earlier| {
            // Look back only past attempts that were cut short. An attempt that ended any other way
            // already took any earlier answer, and failed with it.
            let was_cut_short =
                matches!(earlier.status, TaskStatus::Canceled | TaskStatus::TimedOut);
            std::mem::replace(&mut may_go_back, was_cut_short) && earlier.asks_the_same_as(task)
        })
    }
}

impl Decision<'_> {
    /// Makes an attempt wait while a cancelled attempt's call is still in flight. True if it waits.
    /// After a timeout there is no wait, since the definition asked not to wait longer.
    pub(crate) fn wait_for_earlier_call(&mut self, number: TaskNo) -> bool {
        let run = &*self.run;
        let earlier = || run.attempts_asking_the_same(&run.tasks[number]);
        let cancelled = earlier().take_while(|it| it.status == TaskStatus::Canceled);
        let under_way =
            cancelled.filter_map(|it| it.abandoned_call).find(|it| run.calls.contains_key(it));
        let Some(call) = under_way.filter(|_| !earlier().any(|it| it.succeeded_late)) else {
            return false;
        };
        // Send the call again, so that if its worker has crashed, another finds out at once.
        self.effects.push(Effect::Call(call));
        self.hold(number, Hold::EarlierCall);
        true
    }

    /// Lets the next attempt go on, now that the call of the ended `task` is no longer in flight.
    pub(crate) fn release_next_attempt(&mut self, task: TaskNo) {
        let newest = self.run.attempts_under(&self.task(task).spec.reference).next();
        if let Some(newest) = newest.filter(|&it| self.task(it).hold == Hold::EarlierCall) {
            self.hold(newest, Hold::Nothing);
        }
    }

    /// Keeps the answer of a task that is cancelled while hooks check it, since it has been paid
    /// for.
    pub(crate) fn keep_withheld_answer(&mut self, number: TaskNo) {
        let task = self.task(number);
        if task.is_withheld && task.kind().form() == Form::Request {
            self.emit(Event::AnsweredLate(number, task.output.clone()));
            self.emit(Event::SucceededLate(number));
        }
    }

    /// Makes the task's call, unless an earlier attempt's has already answered it.
    pub(crate) fn perform(&mut self, number: TaskNo, node: &Node) {
        let answered =
            self.run.attempts_asking_the_same(self.task(number)).find(|it| it.succeeded_late);
        match answered.and_then(|earlier| earlier.late_output.as_deref().cloned()) {
            Some(output) => self.take_result(number, node, Outcome::Completed(output)),
            None => self.emit(Event::Called(Some(number), Intent::Perform)),
        }
    }
}
