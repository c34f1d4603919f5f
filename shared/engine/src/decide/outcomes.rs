//! The outcomes of calls. Each may come twice, late or out of order.

use convoke_calls::{CallNo, Failure, Outcome, TaskId, TaskNo};
use convoke_plan::Node;

use super::attempt::is_open_question;
use crate::decide::{Decision, Effect};
use crate::log::Event;
use crate::state::{Hold, Intent, Usage};

impl Decision<'_> {
    pub fn outcome_at_cost(&mut self, number: CallNo, outcome: Outcome, spent: Option<Usage>) {
        let task = self.run.calls.get(&number).and_then(|call| call.task);
        if let Some((task, usage)) = task.zip(spent) {
            self.emit(Event::Spent(task, usage));
        }
        self.outcome(number, outcome);
    }

    pub fn outcome(&mut self, number: CallNo, outcome: Outcome) {
        // A call that the run does not know was answered before, or replaced.
        let Some(call) = self.run.calls.get(&number).cloned() else { return };
        let outcome = self.shaped_for_step(&call, outcome);
        let waiting = call.task.filter(|&task| self.task(task).hold == Hold::Call(number));
        self.emit(Event::Answered(number));
        self.effects.push(Effect::Close(number, call.clone()));
        let Some(task) = waiting else {
            match (&call.intent, call.task, outcome) {
                (Intent::Collect, Some(task), outcome) => self.late_outcome(task, outcome),
                // The remote task had completed before the cancel came.
                (Intent::Cancel, Some(task), outcome @ Outcome::Completed(_))
                    if self.task(task).spec.has_undo && !self.task(task).is_open() =>
                {
                    self.late_outcome(task, outcome);
                }
                (Intent::Compensate { .. }, _, Outcome::Failed(failure)) => {
                    self.note_failed_compensation(&failure.reason);
                }
                (Intent::FindWorker { task }, _, outcome) => {
                    self.take_search_for_worker(*task, &outcome)
                }
                (Intent::Deliver { to, tries, .. }, _, outcome) => {
                    self.take_delivery(to.clone(), *tries, &outcome)
                }
                _ => {}
            }
            return;
        };
        let Some(node) = self.node(task) else { return };
        if let (Intent::Perform | Intent::Send, Outcome::Failed(failure)) = (&call.intent, &outcome)
            && self.take_fate(task, &call, failure)
        {
            return;
        }
        match (&call.intent, outcome) {
            (
                intent @ (Intent::Send | Intent::Poll { .. } | Intent::Cancel | Intent::RetryChild),
                outcome,
            ) => {
                self.take_remote_reply(task, intent, outcome);
            }
            (Intent::Consult { hook }, outcome) => self.take_consultation(task, *hook, outcome),
            (Intent::Admit, Outcome::Completed(_)) => self.emit(Event::Admitted(task)),
            // Nothing came of this round of waiting, so the task asks again.
            (Intent::Admit | Intent::UndoChild, Outcome::Unchanged) => {}
            (_, outcome) => self.take_result(task, &node, outcome),
        }
    }

    pub(crate) fn take_result(&mut self, task: TaskNo, node: &Node, outcome: Outcome) {
        match outcome {
            Outcome::Completed(output) if node.async_complete => {
                match self.check_size("the task's output", &output) {
                    Ok(()) => {
                        self.emit(Event::Progressed(task, Some(output.into())));
                        self.hold(task, Hold::Update);
                    }
                    Err(why) => self.fail(task, Failure::terminal(why)),
                }
            }
            Outcome::Completed(output) => self.complete(task, node, output),
            Outcome::Failed(failure) => self.fail(task, failure),
            Outcome::Working { .. } | Outcome::Unchanged => {
                self.fail(task, Failure::terminal("the call ended without a result"));
            }
        }
    }

    pub(crate) fn late_outcome(&mut self, task: TaskNo, outcome: Outcome) {
        let is_answer = |output| {
            let node = self.run.node(self.cx.plan, self.task(task));
            node.is_ok_and(|node| !is_open_question(&node, output))
        };
        let has_succeeded = match &outcome {
            Outcome::Completed(output) => self.task(task).delegation.is_none() || is_answer(output),
            _ => false,
        };
        let lost = match &outcome {
            Outcome::Failed(failure) if failure.is_in_doubt() => Some(failure.reason.clone()),
            _ => None,
        };
        let output = match outcome {
            Outcome::Completed(output) => Some(output),
            Outcome::Failed(failure) => failure.output,
            Outcome::Working { remote, output, follow } => {
                self.take_late_remote(task, remote, follow);
                Some(output)
            }
            Outcome::Unchanged => None,
        };
        if let Some(output) = output.filter(|output| self.check_size("the output", output).is_ok())
        {
            self.emit(Event::AnsweredLate(task, output.into()));
            if has_succeeded {
                self.emit(Event::SucceededLate(task));
                self.undo_late_success();
            }
        }
        self.release_next_attempt(task, lost.as_deref());
    }

    pub fn watch(&mut self, watcher: TaskId) {
        if !self.run.status.is_final() && !self.run.watchers.contains(&watcher) {
            self.emit(Event::Watched(watcher));
        }
    }
}
