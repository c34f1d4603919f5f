//! Forks of a run (not FORK_JOIN). A fork runs from the top like any run, but reuses the results
//! that it kept from the original. So it can follow a newer definition, and its log does not depend
//! on the original's.

use std::collections::BTreeMap;

use convoke_calls::{RunId, TaskNo, TaskStatus};
use convoke_plan::{Kind, Node, OnFork, OnReplay, Plan};

use super::branches::Branches;
use crate::decide::{Attempt, Decision};
use crate::log::{Ended, Event};
use crate::state::{Json, KeptPasses, KeptResult, KeptResults, Run, Scheduled, Start, Task, empty};

impl Run {
    /// The results that a fork at `target` keeps: those before it, and those beside it.
    pub fn kept_results(&self, plan: &Plan, target: TaskNo) -> KeptResults {
        let is_independent = Branches::of(self, plan).independent_of(target);
        let around: BTreeMap<TaskNo, usize> =
            self.frames_from(self.tasks[target].spec.frame).collect();
        let (mut results, mut whole) = (KeptResults::new(), vec![false; self.tasks.len()]);
        for (number, task) in self.tasks.iter().enumerate() {
            let is_in_whole = task.spec.frame.is_some_and(|frame| whole[frame.owner]);
            if task.dropped || task.retried || is_in_whole || !is_independent[number] {
                continue;
            }
            // The node has the kind even of a task whose format 1 commit could not tell it.
            let Ok(kind) = self.node(plan, task).map(|node| node.kind.task_kind()) else {
                continue;
            };
            let has_result = !task.is_open()
                && task.status != TaskStatus::Canceled
                && !self.is_failure(task)
                && !around.contains_key(&number);
            let kept = match kind.traits().fork {
                _ if task.status == TaskStatus::Skipped => KeptResult::of(task, kind),
                OnFork::Reuse if has_result => KeptResult::of(task, kind),
                OnFork::AskAgain if has_result => KeptResult::of_approval(task),
                OnFork::RepeatPasses => {
                    let count = around.get(&number).copied().unwrap_or(task.iteration());
                    KeptResult::of_loop(task, KeptPasses { count, are_all: has_result })
                }
                OnFork::Reuse | OnFork::AskAgain | OnFork::Redo => continue,
            };
            whole[number] = kept.passes.is_none();
            results.insert(self.full_reference(task), kept);
        }
        if results.values().all(|kept| kept.is_asked_again) {
            results.clear();
        }
        results
    }

    /// The child runs whose results a fork or a rerun at `target` reuses.
    pub fn children_before(&self, target: TaskNo) -> Vec<RunId> {
        let earlier =
            self.tasks.iter().take(self.tasks.get(target).map_or(0, |it| it.first_attempt));
        earlier.filter(|task| !task.dropped).filter_map(|task| self.possible_child(task)).collect()
    }

    /// The results that this run reused from another. A replay of it must be given them too.
    pub fn given_results(&self) -> KeptResults {
        let is_given = |task: &&Task| {
            task.is_reused && task.kind().traits().replay == OnReplay::Take
                || task.kept_passes.is_some()
                || task.status == TaskStatus::Skipped
        };
        let kept = |task: &Task| match task.kept_passes {
            None => KeptResult::of(task, task.kind()),
            Some(passes) => KeptResult::of_loop(task, passes),
        };
        let given = self.tasks.iter().filter(|task| !task.dropped).filter(is_given);
        given.map(|task| (self.full_reference(task), kept(task))).collect()
    }
}

impl Decision<'_> {
    /// As `start`, with the results that the run keeps from another.
    pub fn start_with(&mut self, start: Start, kept: KeptResults) -> bool {
        let is_new = !self.run.is_started();
        if is_new {
            self.emit(Event::Started(Box::new(start)));
            if !kept.is_empty() {
                self.emit(Event::ResultsKept(kept));
            }
            self.begin();
        }
        is_new
    }

    /// Schedules the attempt with the result that was kept for it. False if none fits.
    pub(crate) fn schedule_from_kept(&mut self, node: &Node, attempt: &Attempt) -> bool {
        if self.run.kept.is_empty() || attempt.retry.is_some() {
            return false;
        }
        let spec = Scheduled { input: empty(), ..attempt.named(node) };
        let found = self.run.kept.get(&self.run.reference_of(&spec));
        let Some(kept) = found.filter(|it| it.fits(&spec) && !it.is_asked_again).cloned() else {
            return false;
        };
        let task = self.run.tasks.len();
        self.emit(Event::Scheduled(Box::new(spec)));
        self.emit(Event::Reused(task));
        if kept.passes.is_none() {
            self.end_as(task, node, kept, None);
        }
        true
    }

    /// Drops the kept results if this approval got another answer than the original's, since they
    /// may depend on that answer.
    pub(crate) fn reconsider_kept(&mut self, approval: TaskNo) {
        let task = self.task(approval);
        let before = self.run.kept.get(&self.run.full_reference(task));
        if before.is_some_and(|it| (it.status, it.cause) != (task.status, task.cause)) {
            self.emit(Event::ResultsKept(KeptResults::new()));
        }
    }

    /// Ends an open task as `recorded` ended in another run, whatever it waits for.
    pub fn adopt(&mut self, task: TaskNo, recorded: &Task) {
        let Some(node) = self.node(task) else { return };
        self.emit(Event::Reused(task));
        self.end_as(
            task,
            &node,
            KeptResult::of(recorded, recorded.kind()),
            Some(recorded.output.clone()),
        );
    }

    fn end_as(&mut self, task: TaskNo, node: &Node, kept: KeptResult, output: Option<Json>) {
        let KeptResult { status, reason, cause, .. } = kept;
        if status != TaskStatus::Skipped && self.task(task).started.is_none() {
            self.emit(Event::Began(task));
        }
        if matches!(node.kind, Kind::SetVariable) && status == TaskStatus::Completed {
            self.emit(Event::VariablesSet(task));
        }
        self.end_task(Ended { output, reason, cause, ..Ended::new(task, status) });
    }
}
