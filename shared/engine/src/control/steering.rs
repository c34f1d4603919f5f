//! The controls that reach every descendant: pause, resume, cancel and kill.

use convoke_calls::{CallNo, Cause, RunStatus, TaskNo, TaskStatus};

use crate::decide::{Decision, Effect, Ending, Refusal};
use crate::log::Event;
use crate::state::{Finish, Intent, Order, empty};

impl Decision<'_> {
    pub(super) fn refuse_while_undoing(&self, what: &str) -> Result<(), Refusal> {
        let why = || {
            format!(
                "the run is undoing its steps, so it cannot {what}: wait for its end, or kill it"
            )
        };
        if self.run.is_undoing() { Err(Refusal::Conflict(why())) } else { Ok(()) }
    }

    /// Says whether a run that is undoing its steps goes on afterwards.
    pub(super) fn set_goes_on(&mut self, goes_on: bool) {
        if let Some((finish, _)) =
            self.run.undos.under_way.as_ref().filter(|it| it.0.goes_on != goes_on)
        {
            self.emit(Event::Undoing(Box::new(Finish { goes_on, ..(**finish).clone() })));
        }
    }

    pub fn pause(&mut self) -> Result<(), Refusal> {
        self.refuse_while_undoing("be paused")?;
        match self.run.status {
            RunStatus::Running => self.emit(Event::Paused),
            RunStatus::Paused => {}
            _ => return Err(self.wrong_status("be paused")),
        }
        self.steer_children(Order::Pause);
        Ok(())
    }

    pub fn resume(&mut self) -> Result<(), Refusal> {
        if self.run.status != RunStatus::Paused {
            return Err(self.wrong_status("be resumed"));
        }
        self.emit(Event::Resumed);
        self.end_pause();
        Ok(())
    }

    /// Sends again every call that a pause may have held back, here and in the children.
    fn end_pause(&mut self) {
        let calls = self.run.calls.keys().filter(|&&call| self.was_sent(call));
        let calls =
            Vec::from_iter(calls.filter(|&&call| self.run.task_to_gate(call).is_some()).copied());
        self.effects.extend(calls.into_iter().map(Effect::Call));
        self.steer_children(Order::Resume);
    }

    /// Records whether a pause holds this call back, so that the wait is not counted as its time.
    pub fn note_held_back(&mut self, call: CallNo, is_held_back: bool) {
        let task = self.run.task_to_gate(call);
        if let Some(task) = task.filter(|&task| self.task(task).is_held_back() != is_held_back) {
            self.emit(if is_held_back { Event::HeldBack(task) } else { Event::LetThrough(task) });
        }
    }

    /// Conductor's word for `cancel`. It leaves the reason as it was given.
    pub fn terminate(&mut self, reason: Option<String>) -> Result<(), Refusal> {
        self.stop(Ending::new(RunStatus::Terminated, reason))
    }

    /// Terminates a run that is about to be erased. It gets no output, and nobody is notified.
    pub fn discard(&mut self, reason: &str) {
        let ending = Ending::new(RunStatus::Terminated, Some(reason.to_owned()));
        // A run that has completed refuses this, which is fine.
        let _ = self.stop(Ending { output: Some(empty()), ..ending });
        self.drop_notices();
    }

    /// Ends the run. Calls in flight finish, and their results are kept.
    pub fn cancel(&mut self, reason: Option<&str>) -> Result<(), Refusal> {
        self.stop(Ending::caused(Cause::Cancelled, reason.unwrap_or("no reason was given")))
    }

    /// Ends the run, and has calls in flight cut off. A cancelled run can still be killed.
    pub fn kill(&mut self, reason: Option<&str>) -> Result<(), Refusal> {
        if self.run.is_killed {
            return Ok(());
        }
        let ending = Ending::caused(Cause::Killed, reason.unwrap_or("no reason was given"));
        if self.run.status == RunStatus::Terminated {
            let Ending { status, reason, cause, .. } = ending;
            let (output, culprit) = (self.run.output.clone(), self.run.culprit);
            self.emit(Event::Finished { status, output, reason, culprit, cause });
        } else {
            self.stop(ending)?;
        }
        self.emit(Event::Killed);
        self.steer_children(Order::Kill);
        Ok(())
    }

    /// A run that already ended badly keeps its status, but any agents that it let go on working
    /// are cancelled.
    fn stop(&mut self, ending: Ending) -> Result<(), Refusal> {
        match self.run.status {
            RunStatus::Completed => return Err(self.wrong_status("be stopped")),
            _ if self.run.is_undoing() && ending.cause != Some(Cause::Killed) => {
                self.set_goes_on(false)
            }
            RunStatus::Running | RunStatus::Paused => {
                let cut = if self.run.is_undoing() { "; its undos were not finished" } else { "" };
                let reason = ending.reason.map(|reason| reason + cut);
                self.end_run(Ending { compensates: false, reason, ..ending });
            }
            RunStatus::Failed | RunStatus::TimedOut | RunStatus::Terminated => {
                self.cancel_open_tasks(false);
            }
        }
        Ok(())
    }

    /// Records the parent's call `number` as its latest order. False if that order or a later one
    /// is already recorded.
    pub fn note_order(&mut self, number: CallNo) -> bool {
        let is_newest = self.run.steered < Some(number);
        if is_newest {
            self.emit(Event::Steered(number));
        }
        is_newest
    }

    /// Follows the order that the parent gave in its call `number`, unless it has given a later one.
    pub fn obey(&mut self, order: Order, number: CallNo) {
        if !self.note_order(number) {
            return;
        }
        // An order that does not apply in the run's present state is ignored.
        let _ = match order {
            Order::Pause => self.pause(),
            // Even if this run is not paused, its calls and children may have been held by a pause.
            Order::Resume => self.resume().inspect_err(|_| self.end_pause()),
            Order::Kill => self.kill(Some("the run above it was killed")),
        };
    }

    /// A kill follows a cancel, so it goes to the children of cancelled tasks.
    fn steer_children(&mut self, order: Order) {
        let (index, is_cancelled) = (&self.run.index, |it: &TaskNo| {
            self.run.tasks.if_loaded(*it).is_some_and(|it| it.status == TaskStatus::Canceled)
        });
        let tasks: Vec<TaskNo> = match order {
            Order::Pause | Order::Resume => index.open.iter().copied().collect(),
            Order::Kill => index.failed.iter().copied().filter(is_cancelled).collect(),
        };
        for task in tasks {
            self.steer(task, order);
        }
    }

    pub(crate) fn steer(&mut self, task: TaskNo, order: Order) {
        if self.task(task).followed_run().is_some() {
            self.emit(Event::Called(None, Intent::Steer { task, order }));
        }
    }
}
