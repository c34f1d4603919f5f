//! What a pause, a cancel or a kill holds back, and what may undo it.

use std::collections::BTreeMap;

use convoke_runtime::{Run, RunId, RunStatus, TaskId, TaskStatus};

use super::{Audit, Situation, require};
use crate::tests::jobs::Job;
use crate::tests::state::Handler;

const HOLDS: &str = "no call begins under a stopped run";
const STAYS: &str = "no child undoes a cancel";

/// A run that is paused or terminated, and its number of commits.
type Stop = (RunId, usize);

/// By number, the handlers that began under a stopped run.
#[derive(Default)]
pub(super) struct Stops(pub BTreeMap<u64, Stop>);

impl Audit {
    /// The nearest run that is paused, or has ended as terminated, among `id` and those that wait for it.
    fn stop_above(&self, id: RunId) -> Option<Stop> {
        let mut run = self.run(id)?;
        let mut is_cancelled = false;
        while !(run.status == RunStatus::Paused || is_cancelled) {
            if run.is_undoing() {
                return None;
            }
            // A run that failed or timed out lets its agents finish, and nobody waits for it.
            let has_failed = matches!(run.status, RunStatus::Failed | RunStatus::TimedOut);
            let origin = run.start.origin.filter(|_| !has_failed)?;
            let (child, parent) = (run.id, self.run(origin.run)?);
            let task = parent.tasks.iter().rfind(|task| task.first_attempt == origin.task)?;
            task.delegation.as_ref()?;
            is_cancelled = parent.status == RunStatus::Terminated
                && task.status == TaskStatus::Canceled
                && !self.was_reopened_from_below(child);
            let waits = task.is_open() && !parent.status.is_final();
            let is_current = task.followed_run().is_none_or(|it| it == child);
            run = (is_current && (waits || is_cancelled)).then_some(parent)?;
        }
        Some((run.id, self.replicas[&run.id].statuses.len()))
    }

    pub(super) fn note_stop(&mut self, handler: Handler) {
        let Some(run) = handler.dispatch.map(|dispatch| dispatch.run) else { return };
        let Some(stop) = self.stop_above(run) else { return };
        self.stops.0.insert(handler.number, stop);
        if stop.0 != run {
            self.met.insert(Situation::CallIsDueUnderStoppedRun);
        }
    }

    /// A handler that began before the stop may not have seen it.
    pub(super) fn check_not_stopped(&mut self, handler: Handler, task: TaskId) {
        let Some(&(stopped, since)) = self.stops.0.get(&handler.number) else { return };
        let statuses = &self.replicas[&stopped].statuses[since - 1..];
        let has_lasted = statuses.iter().all(|status| *status == statuses[0])
            && self.stop_above(task.run).is_some_and(|(run, _)| run == stopped);
        require!(self, HOLDS, !has_lasted, "task {task} made its call under run {stopped}");
    }

    /// The run was stopped before this commit. Only a control on it, or its parent's call, has it go on.
    pub(super) fn check_reopening(&mut self, id: RunId) {
        let Some(run) = self.run(id).filter(|run| !run.status.is_final() && !run.is_undoing())
        else {
            return;
        };
        let is_parent =
            |caller: RunId, run: &Run| run.start.origin.is_some_and(|it| it.run == caller);
        let is_allowed = match self.job() {
            Some(Job::Control(target, _)) => *target == id,
            Some(Job::Dispatch(dispatch)) => is_parent(dispatch.run, run),
            other => other.is_none(),
        };
        require!(self, STAYS, is_allowed, "run {id} was reopened by {:?}", self.job());
    }
}
