//! What a run must undo if it does not complete.

use std::collections::{BTreeMap, HashMap};

use convoke_calls::{Cause, RunId, RunStatus, TaskNo, TaskStatus};
use convoke_plan::TaskKind;
use serde::{Deserialize, Serialize};

use crate::state::{Intent, Json, Run, Task, is_default};

/// How a run ends, which it puts off until its steps are undone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub status: RunStatus,
    pub output: Json,
    pub reason: Option<String>,
    pub culprit: Option<TaskNo>,
    pub cause: Option<Cause>,
    /// Whether its failure workflow starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compensates: bool,
    /// It was asked to retry, so if no undo fails it goes on, and does not end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub goes_on: bool,
}

/// One undo that is owed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Undo {
    pub task: TaskNo,
    /// It is the task's child that has steps to undo, and not the task's own `undo`.
    pub is_childs: bool,
    /// The attempt at it that has failed.
    pub repeats: Option<TaskNo>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Undos {
    /// In the order in which their steps ended.
    owed: BTreeMap<usize, Undo>,
    /// By first attempt and `is_childs`, the place in `owed`.
    #[serde(with = "super::json::as_pairs")]
    places: HashMap<(TaskNo, bool), usize>,
    /// While the run undoes: how it then ends, and the number of the first task that belongs to that.
    pub under_way: Option<(Box<Finish>, TaskNo)>,
}

impl Undos {
    pub fn next(&self) -> Option<Undo> {
        self.owed.values().next_back().copied()
    }

    pub fn owed(&self) -> impl Iterator<Item = &Undo> {
        self.owed.values()
    }

    /// A step is undone once, however many of its attempts succeeded.
    pub fn add(&mut self, first_attempt: TaskNo, undo: Undo) {
        self.remove(first_attempt, undo.is_childs);
        let place = self.owed.keys().next_back().map_or(0, |last| last + 1);
        self.owed.insert(place, undo);
        self.places.insert((first_attempt, undo.is_childs), place);
    }

    pub fn has(&self, first_attempt: TaskNo, is_childs: bool) -> bool {
        self.places.contains_key(&(first_attempt, is_childs))
    }

    pub fn remove(&mut self, first_attempt: TaskNo, is_childs: bool) {
        self.places.remove(&(first_attempt, is_childs)).map(|place| self.owed.remove(&place));
    }

    pub fn drop_from(&mut self, from: TaskNo) {
        self.owed.retain(|_, undo| undo.task < from);
        self.places.retain(|_, place| self.owed.contains_key(place));
    }
}

impl Task {
    /// Whether its work took effect, even if the answer came too late for the run.
    pub(crate) fn has_taken_effect(&self) -> bool {
        self.status == TaskStatus::Completed || self.succeeded_late || self.has_unchecked_answer
    }
}

impl Run {
    pub fn is_undoing(&self) -> bool {
        self.undos.under_way.is_some()
    }

    /// The first attempt of the earliest step that an undo has begun on, in it or in its child.
    pub fn first_undone(&self) -> Option<TaskNo> {
        self.tasks.iter().position(|task| task.is_undone && !task.dropped)
    }

    pub(crate) fn has_begun_undos(&self) -> bool {
        self.first_undone().is_some() || self.failed_undos().next().is_some()
    }

    /// The undos that ended badly, and have not been tried again.
    pub fn failed_undos(&self) -> impl Iterator<Item = (TaskNo, &Task)> {
        let failed = self.index.failed.iter().map(|&number| (number, &self.tasks[number]));
        failed.filter(|(_, task)| {
            task.spec.undoes.is_some() && task.stands_failed() && !task.succeeded_late
        })
    }

    /// Whether a call is still out that may show a step to have succeeded, or that stops a child.
    pub(crate) fn awaits_late_success(&self) -> bool {
        let late =
            self.calls.values().filter(|it| matches!(it.intent, Intent::Collect | Intent::Cancel));
        late.filter_map(|call| call.task).map(|task| &self.tasks[task]).any(|task| {
            let may_be_child = task.delegation.is_some() && self.start.children_may_undo;
            !task.is_in_undo && (task.spec.has_undo || may_be_child)
        })
    }

    /// Whether the next undo can begin, or the run can end.
    pub(crate) fn is_between_undos(&self) -> bool {
        self.undos.under_way.as_ref().is_some_and(|&(_, first)| {
            self.index.unpassed.range(first..).next().is_none() && !self.awaits_late_success()
        })
    }

    /// The next task to begin or to conclude. While the run undoes, all others stay as they are.
    pub(crate) fn next_ready(&self) -> Option<TaskNo> {
        let first = self.undos.under_way.as_ref().map_or(0, |&(_, first)| first);
        self.index
            .ready
            .range(first..)
            .next()
            .copied()
            .filter(|_| self.status == RunStatus::Running && !self.awaits_turn())
    }

    /// The child whose steps an UNDO_CHILD task has undone.
    pub fn child_to_undo(&self, task: &Task) -> Option<RunId> {
        let undone = task.spec.undoes.filter(|_| task.kind() == TaskKind::UndoChild)?;
        self.possible_child(&self.tasks[undone])
    }
}
