//! Forks of a run (not FORK_JOIN). A fork runs from the top like any run, but reuses the results
//! that it kept from the original. So it can follow a newer definition, and its log does not depend
//! on the original's.

use std::collections::BTreeMap;

use convoke_calls::{Cause, RunId, RunStatus, TaskNo, TaskStatus};
use convoke_plan::{Kind, OnFork, OnReplay, Phase, Plan, TaskKind};

use super::branches::Branches;
use super::void::Void;
use crate::state::{KeptPasses, KeptResult, KeptResults, Replaced, Run, Task, empty};

impl Run {
    /// The results that a fork at `target` keeps: those before it, and those beside it. If the fork
    /// begins at a step `within` the target's child, the new child keeps results too.
    pub fn kept_results(&self, plan: &Plan, target: TaskNo, within: &[String]) -> KeptResults {
        let task = &self.tasks[target];
        let around = self.frames_from(task.spec.frame).collect();
        // A run that is still open may yet undo its steps.
        let void = Void::of(self, !self.status.is_final());
        let child = self.possible_child(task).filter(|_| !within.is_empty()).map(|child| {
            let mut kept = KeptResult::of(task, task.kind());
            (kept.replaces, kept.from) = (Some(child), within.to_vec());
            (kept.output, kept.needs_same_input) = (empty(), task.first_attempt > void.first);
            (self.full_reference(task), kept)
        });
        let is_wanted = Branches::of(self, plan).independent_of(target);
        self.results(plan, &is_wanted, &around, &void, child.into_iter().collect())
    }

    /// The results that a retry keeps, when it goes back to the task `from`, which was undone.
    pub(super) fn results_after_undo(&self, plan: &Plan, from: TaskNo) -> KeptResults {
        let is_later = Vec::from_iter((0..self.tasks.len()).map(|task| task >= from));
        self.results(plan, &is_later, &BTreeMap::new(), &Void::of(self, false), KeptResults::new())
    }

    /// The results that a new child keeps, when it takes the place of this one.
    pub fn results_for_replacement(&self, plan: &Plan, from: &[String]) -> KeptResults {
        if let Some((step, within)) = from.split_first() {
            let target = self.latest(step);
            return target.map(|it| self.kept_results(plan, it, within)).unwrap_or_default();
        }
        let void = Void::of(self, !self.status.is_final() || self.status == RunStatus::Completed);
        let all = vec![true; self.tasks.len()];
        self.results(plan, &all, &BTreeMap::new(), &void, KeptResults::new())
    }

    /// The earlier child whose place this task's child takes.
    pub fn replaced_child(&self, task: &Task) -> Option<Replaced> {
        let kept = self.kept.get(&self.full_reference(task))?;
        let fits = (!kept.needs_same_input || kept.input == task.spec.input)
            && (task.spec.retry_of.is_none() || !kept.from.is_empty());
        Some(Replaced { run: kept.replaces.filter(|_| fits)?, from: kept.from.clone() })
    }

    /// `around` has the pass of each loop that is to be run again from there on.
    fn results(
        &self,
        plan: &Plan,
        is_wanted: &[bool],
        around: &BTreeMap<TaskNo, usize>,
        void: &Void,
        mut results: KeptResults,
    ) -> KeptResults {
        let mut whole = vec![false; self.tasks.len()];
        for (number, task) in self.tasks.iter().enumerate() {
            whole[number] = task.spec.frame.is_some_and(|frame| whole[frame.owner]);
            let is_void = void.has(task) && !void.is_only_in_child(task);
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
                _ if task.first_attempt >= void.first => {
                    let kept = self.kept_for_same_input(plan, number, kind);
                    let kept = kept.filter(|_| !void.has(task) && task.spec.role.is_none());
                    let Some(kept) = kept.or_else(|| self.kept_in_part(task)) else { continue };
                    kept
                }
                _ if task.status == TaskStatus::Skipped => KeptResult::of(task, kind),
                // Its fan-out went on without it.
                _ if kind.is_lane() && has_ended && !has_result => KeptResult::of(task, kind),
                OnFork::Reuse if has_result => KeptResult::of(task, kind),
                OnFork::RepeatPasses => {
                    let count = around.get(&number).copied().unwrap_or(task.iteration());
                    KeptResult::of_loop(task, KeptPasses { count, are_all: has_result })
                }
                OnFork::Reuse if task.status != TaskStatus::Completed => {
                    let kept = self.kept_for_same_input(plan, number, kind);
                    let Some(kept) = kept.or_else(|| self.kept_in_part(task)) else { continue };
                    kept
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

    /// For work outside that ended late or in doubt, or that may have depended on an undone step.
    fn kept_for_same_input(
        &self,
        plan: &Plan,
        number: TaskNo,
        kind: TaskKind,
    ) -> Option<KeptResult> {
        let task = &self.tasks[number];
        let is_work =
            kind.traits().hook.is_some() || matches!(kind, TaskKind::AgentLoop | TaskKind::Human);
        let late = task.late_output.clone().filter(|_| task.succeeded_late);
        let is_screened = self.inheritance.hooks.iter().any(|it| it.phase == Phase::After);
        let (status, output) = match (task.status, late) {
            (TaskStatus::Completed, _) => (task.status, task.output.clone()),
            (_, Some(late)) if !is_screened => (TaskStatus::Completed, late),
            // A call that failed in doubt has been reported, so going on asks for it again.
            (TaskStatus::Canceled | TaskStatus::Scheduled | TaskStatus::InProgress, _)
                if self.is_guarded(plan, number) && self.may_have_acted(plan, number) =>
            {
                (TaskStatus::Canceled, empty())
            }
            _ => return None,
        };
        let mut kept = KeptResult::of(task, kind);
        (kept.status, kept.output, kept.reason, kept.cause) = (status, output, None, None);
        (kept.input, kept.needs_same_input) =
            (self.tasks[task.first_attempt].spec.input.clone(), true);
        is_work.then_some(kept)
    }

    /// Whether its call may have taken effect although the task has no result.
    pub fn may_have_acted(&self, plan: &Plan, number: TaskNo) -> bool {
        let task = &self.tasks[number];
        task.awaits_report
            || task.cause == Some(Cause::InDoubt)
            || task.is_open() && self.is_in_doubt(plan, number)
    }

    /// For a subflow that must run again, although some of its child's work stands.
    fn kept_in_part(&self, task: &Task) -> Option<KeptResult> {
        let is_subflow = task.kind() == TaskKind::SubWorkflow && task.spec.role.is_none();
        let mut kept = KeptResult::of(task, task.kind());
        kept.replaces = Some(self.possible_child(task).filter(|_| is_subflow)?);
        (kept.output, kept.needs_same_input) = (empty(), true);
        Some(kept)
    }

    /// Those of the results that a step of a `newer` definition can take. They go by the step's name.
    pub fn results_that_fit(&self, plan: &Plan, newer: &Plan, kept: &KeptResults) -> KeptResults {
        let mut fitting = kept.clone();
        for task in self.tasks.iter().filter(|it| it.spec.role.is_none()) {
            let step = |plan: &Plan| {
                let node = &plan.nodes[plan.find(&task.spec.reference)?];
                let kind = node.kind.task_kind();
                Some((kind, (kind == TaskKind::Simple).then(|| node.name.clone())))
            };
            if step(plan).is_some_and(|old| step(newer) != Some(old)) {
                fitting.remove(&self.full_reference(task));
            }
        }
        fitting
    }

    /// The calls and children that a fork with these results makes again if it goes the same way, each
    /// with whether that is only if an earlier result or an approver's edit differs.
    pub fn made_again(
        &self,
        plan: &Plan,
        kept: &KeptResults,
    ) -> impl Iterator<Item = (TaskNo, bool)> {
        let is_editable = |task: &Task| {
            let node = self.node(plan, task).ok().filter(|_| !task.dropped);
            node.is_some_and(
                |it| matches!(&it.kind, Kind::Approval(terms) if !terms.editable.is_empty()),
            )
        };
        let first_editable = self.tasks.iter().position(is_editable).unwrap_or(TaskNo::MAX);
        let is_call = |(_, task): &(_, &Task)| {
            let was_made = task.has_called || task.is_reused || task.spec.retry_of.is_some();
            task.kind().traits().hook.is_some()
                && was_made
                && !task.dropped
                && !task.retried
                && !task.is_in_undo
        };
        self.tasks.iter().enumerate().filter(is_call).filter_map(move |(number, task)| {
            let holders = self.frames(task).map(|(owner, _)| owner).chain([task]);
            let mut results = holders.filter_map(|it| kept.get(&self.full_reference(it)));
            match results.find(|it| it.passes.is_none() && it.replaces.is_none()) {
                Some(result)
                    if result.status == TaskStatus::Canceled && result.needs_same_input =>
                {
                    Some((number, false))
                }
                Some(result) => {
                    let may_change = result.needs_same_input || task.first_attempt > first_editable;
                    may_change.then_some((number, true))
                }
                None => Some((number, false)),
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
