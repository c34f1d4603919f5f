//! Forks of a run (not FORK_JOIN). A fork runs from the top like any run, but reuses the results
//! that it kept from the original. So it can follow a newer definition, and its log does not depend
//! on the original's.

use std::collections::{BTreeMap, BTreeSet};

use convoke_calls::{Cause, RunId, TaskNo, TaskStatus};
use convoke_plan::{Kind, Node, OnFork, OnReplay, Plan, TaskKind};

use super::branches::Branches;
use crate::decide::{Attempt, Decision};
use crate::log::{Ended, Event};
use crate::state::{Json, KeptPasses, KeptResult, KeptResults, Run, Scheduled, Start, Task, empty};

impl Run {
    /// The results that a fork at `target` keeps: those before it, and those beside it.
    pub fn kept_results(&self, plan: &Plan, target: TaskNo) -> KeptResults {
        let around = self.frames_from(self.tasks[target].spec.frame).collect();
        // A run that is still open may yet undo its steps.
        let owed = self.undos.owed().filter(|_| !self.status.is_final());
        let owed = owed.map(|undo| self.tasks[undo.task].first_attempt);
        self.results(plan, &Branches::of(self, plan).independent_of(target), &around, owed)
    }

    /// The results that a retry keeps, when it goes back to the task `from`, which was undone.
    pub(super) fn results_after_undo(&self, plan: &Plan, from: TaskNo) -> KeptResults {
        let is_later = Vec::from_iter((0..self.tasks.len()).map(|task| task >= from));
        self.results(plan, &is_later, &BTreeMap::new(), [].into_iter())
    }

    /// `around` has the pass of each loop that is to be run again from there on.
    fn results(
        &self,
        plan: &Plan,
        is_wanted: &[bool],
        around: &BTreeMap<TaskNo, usize>,
        may_be_undone: impl Iterator<Item = TaskNo>,
    ) -> KeptResults {
        let undone =
            (0..self.tasks.len()).filter(|&it| self.tasks[it].is_undone && !self.tasks[it].dropped);
        let mut void = BTreeSet::from_iter(undone.chain(may_be_undone));
        let first_void = void.first().copied().unwrap_or(usize::MAX);
        for task in void.clone() {
            void.extend(self.frames_from(self.tasks[task].spec.frame).map(|(owner, _)| owner));
        }
        let (mut results, mut whole) = (KeptResults::new(), vec![false; self.tasks.len()]);
        for (number, task) in self.tasks.iter().enumerate() {
            whole[number] = task.spec.frame.is_some_and(|frame| whole[frame.owner]);
            let is_void = void.contains(&number) || void.contains(&task.first_attempt);
            if task.dropped
                || task.retried
                || task.is_in_undo
                || is_void
                || whole[number]
                || !is_wanted[number]
            {
                continue;
            }
            // The node has the kind even of a task whose format 1 commit could not tell it.
            let Ok(kind) = self.node(plan, task).map(|node| node.kind.task_kind()) else {
                continue;
            };
            let has_ended =
                !task.is_open() && !self.is_failure(task) && !around.contains_key(&number);
            let has_result = has_ended && task.status != TaskStatus::Canceled;
            let kept = match kind.traits().fork {
                OnFork::AskAgain if has_result && task.status != TaskStatus::Skipped => {
                    KeptResult::of_approval(task)
                }
                _ if task.first_attempt >= first_void => match self.kept_for_same_input(task, kind)
                {
                    Some(kept) => kept,
                    None => continue,
                },
                _ if task.status == TaskStatus::Skipped => KeptResult::of(task, kind),
                // Its fan-out went on without it.
                _ if kind.is_lane() && has_ended && !has_result => KeptResult::of(task, kind),
                OnFork::Reuse if has_result => KeptResult::of(task, kind),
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

    /// For work outside that followed a step which was undone, and may or may not have depended on it.
    fn kept_for_same_input(&self, task: &Task, kind: TaskKind) -> Option<KeptResult> {
        let is_work =
            kind.traits().hook.is_some() || matches!(kind, TaskKind::AgentLoop | TaskKind::Human);
        let late = task.late_output.clone().filter(|_| task.succeeded_late);
        let (status, output) = match (task.status, late) {
            (TaskStatus::Completed, _) => (task.status, task.output.clone()),
            // Hooks have yet to see it.
            (_, Some(late)) if self.inheritance.hooks.is_empty() => (TaskStatus::Completed, late),
            (TaskStatus::Canceled, _) if task.cause == Some(Cause::InDoubt) => {
                (task.status, empty())
            }
            _ => return None,
        };
        let mut kept = KeptResult::of(task, kind);
        (kept.status, kept.output, kept.reason, kept.cause) = (status, output, None, None);
        (kept.input, kept.needs_same_input) =
            (self.tasks[task.first_attempt].spec.input.clone(), true);
        (is_work && task.spec.role.is_none()).then_some(kept)
    }

    /// The calls and children that a fork with these results makes again if it goes the same way, each
    /// with whether that is only if its input differs.
    pub fn made_again(&self, kept: &KeptResults) -> impl Iterator<Item = (&Task, bool)> {
        let is_call = |task: &&Task| {
            let was_made = task.has_called || task.is_reused;
            task.kind().traits().hook.is_some()
                && was_made
                && !task.dropped
                && !task.retried
                && !task.is_in_undo
        };
        self.tasks.iter().filter(is_call).filter_map(|task| {
            let holders = self.frames(task).map(|(owner, _)| owner).chain([task]);
            let mut results = holders.filter_map(|it| kept.get(&self.full_reference(it)));
            match results.find(|it| it.passes.is_none()) {
                Some(result) => result.needs_same_input.then_some((task, true)),
                None => Some((task, false)),
            }
        })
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
                // A `when` is worked out again.
                || task.status == TaskStatus::Skipped && !task.output.is_null()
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
        let Some(kept) = found
            .filter(|it| it.fits(&spec) && !it.is_asked_again && !it.needs_same_input)
            .cloned()
        else {
            return false;
        };
        let task = self.run.tasks.len();
        self.emit(Event::Scheduled(Box::new(spec)));
        self.emit(Event::Reused(task));
        if kept.passes.is_none() {
            self.end_as(task, node, kept, None);
        } else if node.step.when.is_some() {
            self.emit(Event::ConditionMet(task));
        }
        true
    }

    /// Gives a task that is about to begin the result that was kept for its input. False if there is none.
    pub(crate) fn reuse_if_same(&mut self, number: TaskNo, node: &Node) -> bool {
        let task = self.task(number);
        if self.run.kept.is_empty()
            || task.started.is_some()
            || task.is_deferred
            || task.spec.retry_of.is_some()
        {
            return false;
        }
        let is_same = |it: &&KeptResult| {
            it.needs_same_input && it.fits(&task.spec) && it.input == task.spec.input
        };
        let Some(kept) = self.run.kept.get(&self.run.full_reference(task)).filter(is_same).cloned()
        else {
            return false;
        };
        if kept.status == TaskStatus::Canceled {
            return self.guard_against_repeat(number, "it was lost before the run was stopped");
        }
        self.emit(Event::Reused(number));
        self.end_as(number, node, kept, None);
        true
    }

    /// Drops the kept results if this approval got another answer than the original's, since they
    /// may depend on that answer.
    pub(crate) fn reconsider_kept(&mut self, approval: TaskNo) {
        let task = self.task(approval);
        let before = self.run.kept.get(&self.run.full_reference(task));
        if before.is_some_and(|it| {
            (it.status, it.cause) != (task.status, task.cause)
                || it.output.get("args").is_some_and(|args| *args != task.output["args"])
        }) {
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
