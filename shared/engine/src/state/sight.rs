//! Finds tasks by reference. Each item of a `for_each` has its own tasks under the same references.

use std::cmp::Ordering;

use convoke_calls::TaskNo;
use convoke_plan::TaskKind;

use crate::state::{Frame, Run, Task};

impl Run {
    /// The loops and scopes around `task`, innermost first, each with the pass that `task` belongs to.
    pub(crate) fn frames<'a>(
        &'a self,
        task: &Task,
    ) -> impl Iterator<Item = (&'a Task, usize)> + use<'a> {
        self.frames_from(task.spec.frame).map(|(owner, pass)| (&self.tasks[owner], pass))
    }

    pub(crate) fn frames_from(
        &self,
        frame: Option<Frame>,
    ) -> impl Iterator<Item = (TaskNo, usize)> + use<'_> {
        std::iter::successors(frame, |frame| self.tasks[frame.owner].spec.frame)
            .map(|frame| (frame.owner, frame.pass))
    }

    /// The items around a frame, innermost first.
    pub(crate) fn items_around(&self, frame: Option<Frame>) -> impl Iterator<Item = TaskNo> {
        let owners = self.frames_from(frame).map(|(owner, _)| owner);
        owners.filter(|&owner| self.tasks[owner].kind() == TaskKind::Item)
    }

    /// The newest attempt under this reference, or under this full one, from whichever pass or item.
    pub fn latest(&self, reference: &str) -> Option<TaskNo> {
        let in_pass = |(suffix, _)| {
            let mut attempts = self.attempts_under(None, &reference[..suffix]);
            attempts.find(|&task| self.full_reference(&self.tasks[task]) == reference)
        };
        let is_named = |task: &Task| {
            let plain = &task.spec.reference;
            !task.dropped
                && reference.starts_with(plain)
                && (reference == plain || self.full_reference(task) == reference)
        };
        let has_items = self.index.latest.len() > 1;
        (self.attempts_under(None, reference).next())
            // A reference may itself end in an underscore, so every one can begin the suffix.
            .or_else(|| reference.match_indices('_').filter_map(in_pass).max())
            .or_else(|| self.tasks.iter().rposition(|task| has_items && is_named(task)))
    }

    /// Every attempt with this reference in this item, in whichever pass, newest first.
    pub(crate) fn attempts_under(
        &self,
        item: Option<TaskNo>,
        reference: &str,
    ) -> impl Iterator<Item = TaskNo> + use<'_> {
        let newest = self.index.latest.get(&item).and_then(|it| it.get(reference)).copied();
        std::iter::successors(newest, |&task| self.tasks[task].follows)
    }

    /// The newest attempt of the same task.
    pub(crate) fn newest_attempt(&self, number: TaskNo) -> TaskNo {
        let task = &self.tasks[number];
        let mut later =
            self.attempts_under(task.item, &task.spec.reference).take_while(|&it| it > number);
        later.find(|&it| self.tasks[it].first_attempt == task.first_attempt).unwrap_or(number)
    }

    /// The newest attempt under this reference, unless its loop has gone on to another pass.
    pub(crate) fn current(&self, reference: &str) -> Option<TaskNo> {
        self.seen_from(None, reference)
    }

    pub(crate) fn is_current(&self, number: TaskNo) -> bool {
        let task = &self.tasks[number];
        self.attempts_under(task.item, &task.spec.reference).next() == Some(number)
            && self.compare_passes(task, &|owner| self.tasks[owner].iteration()).is_eq()
    }

    /// The newest attempt under this reference that is in `frame`'s own items and passes, and in the
    /// last pass of any other loop.
    pub(crate) fn seen_from(&self, frame: Option<Frame>, reference: &str) -> Option<TaskNo> {
        self.in_passes(frame, reference, None)
    }

    /// As `seen_from`, but in the pass before of the nearest flow's loop.
    pub(crate) fn previous(&self, frame: Option<Frame>, reference: &str) -> Option<TaskNo> {
        let mut around = self.frames_from(frame);
        let (owner, _) = around.find(|&(owner, _)| self.tasks[owner].kind() == TaskKind::Loop)?;
        let found =
            self.in_passes(self.tasks[owner].spec.frame, reference, Some((owner, frame)))?;
        self.frames_from(self.tasks[found].spec.frame).any(|(it, _)| it == owner).then_some(found)
    }

    /// With `before`, that loop is looked into at the pass before the one of that frame.
    fn in_passes(
        &self,
        frame: Option<Frame>,
        reference: &str,
        before: Option<(TaskNo, Option<Frame>)>,
    ) -> Option<TaskNo> {
        let pass_in =
            |frame, owner| self.frames_from(frame).find(|it| it.0 == owner).map(|it| it.1);
        let wanted = |owner: TaskNo| match before {
            Some((repeat, inner)) if repeat == owner => pass_in(inner, owner).unwrap_or(1) - 1,
            _ => pass_in(frame, owner).unwrap_or(self.tasks[owner].iteration()),
        };
        self.items_around(frame).map(Some).chain([None]).find_map(|item| {
            let attempts = self.attempts_under(item, reference);
            let mut compared =
                attempts.map(|it| (it, self.compare_passes(&self.tasks[it], &wanted)));
            compared
                .find(|(_, order)| order.is_le())
                .filter(|(_, order)| order.is_eq())
                .map(|it| it.0)
        })
    }

    /// Whether the task is from before, in or after the `wanted` pass of each loop. The outermost decides.
    fn compare_passes(&self, task: &Task, wanted: &dyn Fn(TaskNo) -> usize) -> Ordering {
        // A fan-out's passes are its lanes, which run side by side.
        let frames =
            self.frames_from(task.spec.frame).filter(|it| !self.tasks[it.0].kind().is_fan_out());
        frames.fold(Ordering::Equal, |inner, (owner, pass)| pass.cmp(&wanted(owner)).then(inner))
    }
}
