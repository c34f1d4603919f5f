//! What holds between a run and the runs that it starts.

use convoke_runtime::{Cause, Run, RunId, RunStatus, TaskId};

use super::calls::IN_DOUBT;
use super::{Audit, require};

pub(super) const ORPHANS: &str = "no child is orphaned";

impl Audit {
    /// The first attempt of the task that waits for this run. A detached run has none.
    fn guardian(&self, child: &Run) -> Option<TaskId> {
        let origin = child.start.origin?;
        self.task(origin)?.delegation.as_ref().map(|_| origin)
    }

    /// Whether a hook refused an attempt of this task, which makes its answer unusable.
    pub(super) fn was_denied(&self, id: TaskId) -> bool {
        let tasks = &self.replicas[&id.run].journal.run.tasks;
        let mut attempts =
            tasks.iter().filter(|it| it.first_attempt == tasks[id.task].first_attempt);
        attempts.any(|task| task.outcome() == Some(Cause::Denied))
    }

    /// A task starts another child only once the last has come to nothing.
    pub(super) fn check_siblings(&mut self, id: RunId) {
        let Some(origin) = self.run(id).and_then(|run| self.guardian(run)) else { return };
        if self.was_denied(origin) {
            return;
        }
        let has_failed = |run: &Run| {
            let statuses = &self.replicas[&run.id].statuses;
            statuses.iter().any(|status| status.is_final() && *status != RunStatus::Completed)
        };
        let is_rival = |run: &&Run| run.id != id && run.start.origin == Some(origin);
        let rival = self.runs().filter(is_rival).find(|run| !has_failed(run)).map(|run| run.id);
        require!(self, IN_DOUBT, rival.is_none(), "task {origin} started {id} after {rival:?}");
    }

    /// Looks at the run `id` both as a parent and as a child.
    pub(super) fn check_orphans(&mut self, id: RunId) {
        let is_orphan = |child: &&Run| {
            let Some(origin) = child.start.origin else { return false };
            (child.id == id || origin.run == id)
                && !child.status.is_final()
                && !child.is_undoing()
                && self.guardian(child).is_some()
                && self.replicas[&origin.run].journal.run.is_over()
                && !self.was_reopened_from_below(child.id)
        };
        let orphan = self.runs().find(is_orphan).map(|run| run.id);
        require!(self, ORPHANS, orphan.is_none(), "{orphan:?} runs on, and its parent is over");
    }

    /// A user may reopen a run, and so those above it, although its parent has gone on without it.
    pub(super) fn was_reopened_from_below(&self, id: RunId) -> bool {
        let parent = |id: &RunId| Some(self.replicas.get(id)?.journal.run.start.origin?.run);
        let is_under = |&run: &RunId| std::iter::successors(Some(run), parent).any(|it| it == id);
        self.reopened.iter().any(is_under)
    }
}
