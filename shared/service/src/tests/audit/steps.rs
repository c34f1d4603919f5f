//! What a flow's fan-outs and undos promise.

use std::collections::BTreeMap;

use convoke_plan::TaskKind;
use convoke_runtime::{Run, RunId, RunStatus, Task, TaskId, TaskNo, TaskStatus};

use super::{Audit, Situation, require};

const CONCURRENCY: &str = "no fan-out passes its concurrency";
const UNDOES: &str = "each completed step is undone once, the last first";

/// The end of the id of a `for_each`, before its `concurrency`.
pub const AT_ONCE: &str = "_at_once";

#[derive(Default)]
pub(super) struct Steps {
    /// For each step that has an undo, the commit that showed its success.
    successes: BTreeMap<TaskId, (usize, Success)>,
}

/// A step succeeds anew when a rerun has reopened it, or when a retry takes its late answer.
#[derive(Clone, Copy, Default, PartialEq)]
struct Success {
    is_on_time: bool,
    reopenings: u32,
}

/// The steps that have an undo, and whose work was done in this run.
fn successes(run: &Run) -> impl Iterator<Item = (TaskNo, &Task)> {
    run.tasks.iter().enumerate().filter(|(_, task)| {
        let has_succeeded = task.status == TaskStatus::Completed
            || task.succeeded_late
            || task.has_unchecked_answer;
        task.spec.has_undo && has_succeeded && !task.dropped && !task.is_reused()
    })
}

/// The attempts at the undo that this step writes.
fn undos_of<'a>(run: &'a Run, step: &'a Task) -> impl Iterator<Item = (TaskNo, &'a Task)> {
    run.tasks.iter().enumerate().filter(|(_, task)| {
        let undone = task.spec.undoes.filter(|_| task.kind() != TaskKind::UndoChild);
        undone.is_some_and(|it| run.tasks[it].first_attempt == step.first_attempt)
    })
}

fn left_done(run: &Run) -> Option<TaskId> {
    let left = successes(run).find(|(_, step)| undos_of(run, step).next().is_none());
    left.map(|(number, _)| run.task_id(number))
}

impl Audit {
    pub(super) fn check_concurrency(&mut self, id: RunId) {
        let run = &self.replicas[&id].journal.run;
        let mut open = BTreeMap::<TaskNo, usize>::new();
        for (_, item) in run.open_tasks().filter(|(_, task)| task.kind() == TaskKind::Item) {
            *open.entry(item.spec.frame.unwrap().owner).or_default() += 1;
        }
        for (owner, count) in open {
            let written = run.tasks[owner].spec.reference.split_once(AT_ONCE);
            let most = written.map_or(16, |(_, most)| most.parse().unwrap());
            require!(self, CONCURRENCY, count <= most, "task {owner} of {id} has {count} items");
            if count == most && most > 1 {
                self.met.insert(Situation::FanOutIsFull);
            }
        }
    }

    /// `known` is how many tasks the run had before this commit.
    pub(super) fn check_undos(&mut self, id: RunId, known: usize) {
        let run = &self.replicas[&id].journal.run;
        let mut now = BTreeMap::<TaskId, Success>::new();
        for (_, step) in successes(run) {
            let success = now.entry(run.task_id(step.first_attempt)).or_default();
            success.is_on_time |= step.status == TaskStatus::Completed;
            success.reopenings += step.reopenings;
        }
        self.steps.successes.retain(|step, (_, was)| step.run != id || now.get(step) == Some(was));
        for (step, success) in now {
            self.steps.successes.entry(step).or_insert((self.commits, success));
        }
        let open = run.open_tasks().filter(|(_, task)| task.spec.undoes.is_some()).count();
        require!(self, UNDOES, open <= 1, "run {id} has {open} undos open");
        let since = |step: &Task| {
            self.steps.successes.get(&run.task_id(step.first_attempt)).map(|(commit, _)| commit)
        };
        for (number, undo) in run.tasks.iter().enumerate().skip(known) {
            let own = undo.spec.undoes.filter(|_| undo.kind() != TaskKind::UndoChild);
            let Some(step) = own.map(|it| &run.tasks[it]).filter(|it| !it.dropped) else {
                continue;
            };
            let earlier = Vec::from_iter(undos_of(run, step).filter(|(it, _)| *it < number));
            let is_first = earlier.iter().all(|(_, it)| it.status.is_bad() && !it.succeeded_late);
            require!(
                self,
                UNDOES,
                is_first || run.calls.values().all(|it| it.task != Some(number)),
                "{number} of {id} is a second"
            );
            require!(self, UNDOES, since(step).is_some(), "task {number} of {id} undoes a failure");
            let is_later =
                |other: &Task| since(step) < since(other) && since(other) < Some(&self.commits);
            let later = Vec::from_iter(successes(run).filter(|(_, it)| is_later(it)));
            let skipped = later.iter().find(|(_, it)| undos_of(run, it).all(|(it, _)| it > number));
            let skipped = skipped.map(|(it, _)| it);
            let is_in_order = skipped.is_none() || !earlier.is_empty();
            require!(self, UNDOES, is_in_order, "task {number} of {id} came before {skipped:?}");
            if !later.is_empty() {
                self.met.insert(Situation::UndoFollowsUndo);
            }
            if step.succeeded_late {
                self.met.insert(Situation::LateSuccessIsUndone);
            }
        }
    }

    /// Whether a run above, which waited for this one, has ended so that all under it is to be undone.
    fn is_undone_from_above(&self, run: &Run) -> bool {
        let Some(origin) = run.start.origin else { return false };
        let Some(parent) = self.run(origin.run) else { return false };
        let mut attempts = parent.tasks.iter().filter(|it| it.first_attempt == origin.task);
        let waited = attempts.any(|it| it.delegation.is_some() && !it.dropped && !it.is_in_undo);
        waited && !self.was_reopened_from_below(run.id) && self.is_to_be_undone(parent)
    }

    fn is_to_be_undone(&self, run: &Run) -> bool {
        !run.is_killed && (run.status != RunStatus::Completed || self.is_undone_from_above(run))
    }

    pub(super) fn check_all_undone(&mut self) {
        let left = self.runs().filter(|run| self.is_to_be_undone(run)).find_map(left_done);
        require!(self, UNDOES, left.is_none(), "{left:?} was never undone");
        let completed = self.runs().filter(|run| run.status == RunStatus::Completed);
        let hollow = completed.filter(|run| run.first_undone().is_some()).map(|run| run.id).next();
        require!(self, UNDOES, hollow.is_none(), "{hollow:?} completed with an undone step");
    }
}
