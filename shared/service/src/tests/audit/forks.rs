//! A fork leaves its original alone, starts once for a key, and pays for nothing that it keeps.

use std::collections::{BTreeMap, BTreeSet};

use convoke_runtime::{Hold, RunId, Task, TaskId, TaskStatus};

use super::{Audit, Situation, require};
use crate::tests::jobs::{Control, Job};

const READS: &str = "a fork only reads its original";
const ONE: &str = "a key gives one fork";
const FREE: &str = "a fork pays for nothing that it keeps";

#[derive(Default)]
pub(super) struct Forks {
    /// By original and key.
    accepted: BTreeMap<(RunId, String), RunId>,
    /// Every task that has had a call.
    callers: BTreeSet<TaskId>,
    /// For each fork, the full references of the steps that must make no call in it.
    kept: BTreeMap<RunId, BTreeSet<String>>,
    /// A user has asked for steps of these to run again, or an approval may have gone otherwise.
    may_repeat: BTreeSet<RunId>,
}

impl Forks {
    pub fn job_began(&mut self, job: &Job) {
        if let Job::Control(run, Control::Rerun(_) | Control::Restart { .. }) = job {
            self.may_repeat.insert(*run);
        }
    }
}

impl Audit {
    pub fn fork_was_taken(&mut self, original: RunId, key: String, fork: RunId) {
        self.start_was_taken(fork);
        if let Some(first) = self.forks.accepted.insert((original, key), fork) {
            self.met.insert(Situation::ForkIsAskedForAgain);
            require!(self, ONE, first == fork, "run {original} has both {first} and {fork}");
        }
    }

    /// After each commit of any run.
    pub(super) fn check_forks(&mut self, id: RunId, was_started: bool) {
        if let Some(&Job::Fork { original, .. }) = self.job() {
            require!(self, READS, id != original, "run {id} got a commit");
        }
        let run = &self.replicas[&id].journal.run;
        let calling: Vec<_> = run.calls.values().filter_map(|call| call.task).collect();
        self.forks.callers.extend(calling.iter().map(|&task| run.task_id(task)));
        if run.open_tasks().any(|(_, task)| matches!(task.hold, Hold::Approval(_))) {
            self.forks.may_repeat.insert(id);
        }
        let Some(target) = run.start.forked_from else { return };
        if !was_started {
            self.forks.kept.insert(id, self.paid_before(target));
        }
        if [id, target.run].iter().any(|run| self.forks.may_repeat.contains(run)) {
            return;
        }
        let kept = &self.forks.kept[&id];
        if run.tasks.iter().any(|task| kept.contains(&run.full_reference(task))) {
            self.met.insert(Situation::ForkKeepsPaidStep);
        }
        let mut references = calling.iter().map(|&task| run.full_reference(&run.tasks[task]));
        let paid = references.find(|reference| kept.contains(reference));
        require!(self, FREE, paid.is_none(), "fork {id} of {target} has a call for {paid:?}");
    }

    /// The steps that had made a call and completed when the target was first scheduled.
    fn paid_before(&self, target: TaskId) -> BTreeSet<String> {
        let run = &self.replicas[&target.run].journal.run;
        let Some(first) = run.tasks.get(target.task).map(|task| task.first_attempt) else {
            return BTreeSet::new();
        };
        // What follows a step that is undone may have depended on it.
        let may_be_undone = |task: &Task| {
            let may_undo =
                task.spec.has_undo || task.delegation.is_some() && run.start.children_may_undo;
            may_undo && !task.dropped
        };
        let safe = run.tasks.iter().take_while(|task| !may_be_undone(task)).count();
        let paid = run.shown_tasks().filter(|&(number, task)| {
            number < safe
                && task.status == TaskStatus::Completed
                && task.task_count_at_end.is_some_and(|tasks| tasks <= first)
                && self.forks.callers.contains(&run.task_id(number))
        });
        paid.map(|(_, task)| run.full_reference(task)).collect()
    }
}
