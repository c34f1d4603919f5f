//! The part of the fold that keeps the list of undos.

use convoke_calls::{Cause, RunStatus, TaskNo};
use convoke_plan::TaskKind;

use crate::state::{Finish, Run, Undo};

impl Run {
    pub(super) fn begin_undoing(&mut self, finish: &Finish) {
        let first = self.undos.under_way.as_ref().map_or(self.tasks.len(), |&(_, first)| first);
        self.undos.under_way = Some((Box::new(finish.clone()), first));
        (self.status, self.reason) = (RunStatus::Running, finish.reason.clone());
    }

    pub(super) fn repeat_failed_undos(&mut self) {
        let failed = Vec::from_iter(self.failed_undos().map(|(number, _)| number));
        for number in failed.into_iter().rev() {
            self.tasks[number].retried = true;
            let is_childs = self.tasks[number].kind() == TaskKind::UndoChild;
            if let Some(task) = self.tasks[number].spec.undoes {
                self.undos.add(
                    self.tasks[task].first_attempt,
                    Undo { task, is_childs, repeats: Some(number) },
                );
            }
        }
        // A kill leaves the undo that it cancelled unpassed.
        for number in self.index.unpassed.clone() {
            if self.tasks[number].is_in_undo {
                self.set_passed(number, Some(self.tasks.len()));
                self.reindex(number);
            }
        }
    }

    pub(super) fn note_undo_began(&mut self, number: TaskNo) {
        let undo = &self.tasks[number];
        let Some(undone) = undo.spec.undoes else { return };
        let (first, is_childs) =
            (self.tasks[undone].first_attempt, undo.kind() == TaskKind::UndoChild);
        self.undos.remove(first, is_childs);
        self.tasks[first].is_undone |= !is_childs;
    }

    pub(super) fn note_undos_at_end(&mut self, number: TaskNo) {
        let task = &self.tasks[number];
        // A child that had not completed goes back by itself when it is retried.
        if let Some(undone) = task.spec.undoes.map(|it| &self.tasks[it])
            && task.kind() == TaskKind::UndoChild
            && task.output["undone"] != false
            && undone.has_taken_effect()
        {
            let first = undone.first_attempt;
            self.tasks[first].is_undone = true;
        }
        self.owe_undo_of_child(number);
        self.owe_own_undo(number);
    }

    pub(super) fn owe_own_undo(&mut self, number: TaskNo) {
        let task = &self.tasks[number];
        let first = task.first_attempt;
        let is_known =
            self.tasks[first].is_undone || task.succeeded_late && self.undos.has(first, false);
        if task.spec.has_undo && task.has_taken_effect() && !task.dropped && !is_known {
            self.undos.add(first, Undo { task: number, is_childs: false, repeats: None });
        }
    }

    pub(super) fn owe_undo_of_child(&mut self, number: TaskNo) {
        let task = &self.tasks[number];
        // A child that failed has undone its steps already.
        let has_failed = task.delegation.as_ref().is_some_and(|it| it.has_failed)
            && task.cause != Some(Cause::Denied);
        let is_ours =
            task.may_have_own_run() && !task.is_reused && !task.is_in_undo && !task.dropped;
        if self.start.children_may_undo && is_ours && !task.is_open() && !has_failed {
            self.undos
                .add(task.first_attempt, Undo { task: number, is_childs: true, repeats: None });
        }
    }
}
