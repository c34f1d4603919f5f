//! Which results an undo has made void, so that no fork or retry may keep them.

use std::collections::BTreeSet;

use convoke_calls::{TaskNo, TaskStatus};
use convoke_plan::Form;

use crate::state::{Run, Task};

/// Tasks, by their first attempts.
pub(super) struct Void {
    /// The first that was undone. What came after it may have depended on it.
    pub first: TaskNo,
    /// Those that were undone in part or whole, and those around and within them.
    tasks: BTreeSet<TaskNo>,
    /// Those of which only some steps of a child were undone.
    only_in_child: BTreeSet<TaskNo>,
}

impl Void {
    /// With `counts_owed`, so are the steps that may yet be undone.
    pub fn of(run: &Run, counts_owed: bool) -> Self {
        let standing = run.steps_left_standing();
        let undone = (0..run.tasks.len()).filter(|it| {
            run.tasks[*it].is_undone && !run.tasks[*it].dropped && !standing.contains(it)
        });
        let owed = run.undos.owed().filter(|_| counts_owed);
        let undone =
            BTreeSet::from_iter(undone.chain(owed.map(|undo| run.tasks[undo.task].first_attempt)));
        let (mut whole, only_in_child): (BTreeSet<_>, _) =
            undone.iter().partition(|it| run.tasks[**it].spec.has_undo);
        for task in run.tasks.iter() {
            if task.spec.holder().is_some_and(|it| whole.contains(&run.tasks[it].first_attempt)) {
                whole.insert(task.first_attempt);
            }
        }
        let around = undone.iter().flat_map(|&it| run.frames_from(run.tasks[it].spec.frame));
        Self {
            first: undone.first().copied().unwrap_or(TaskNo::MAX),
            tasks: around.map(|(owner, _)| owner).chain(&whole | &only_in_child).collect(),
            only_in_child: &only_in_child - &whole,
        }
    }

    pub fn has(&self, task: &Task) -> bool {
        self.tasks.contains(&task.first_attempt)
    }

    pub fn is_only_in_child(&self, task: &Task) -> bool {
        self.only_in_child.contains(&task.first_attempt)
    }
}

impl Run {
    /// The steps whose undo was one call, which is known to have failed.
    fn steps_left_standing(&self) -> BTreeSet<TaskNo> {
        let is_refused = |undo: &Task| {
            let attempts =
                std::iter::successors(Some(undo), |it| self.tasks.get(it.spec.retry_of?));
            let mut attempts = attempts.map(|it| (it.status, it.usage.unwrap_or_default()));
            let is_one_call = undo.kind().form() != Form::Scope && !undo.may_have_own_run();
            is_one_call
                && attempts.all(|(status, usage)| {
                    usage.calls_in_doubt == 0
                        && matches!(
                            status,
                            TaskStatus::Failed | TaskStatus::FailedWithTerminalError
                        )
                })
        };
        let refused = self.failed_undos().filter(|(_, undo)| is_refused(undo));
        let steps = refused.filter_map(|(_, undo)| self.tasks.get(undo.spec.undoes?));
        steps.filter(|step| !step.may_have_own_run()).map(|step| step.first_attempt).collect()
    }
}
