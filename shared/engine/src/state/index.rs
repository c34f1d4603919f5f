//! A run's tasks by what they need, so that no decision has to look at them all.

use std::collections::{BTreeSet, HashMap};

use convoke_calls::{Cause, Millis, TaskNo, TaskStatus};
use serde::{Deserialize, Serialize};

use crate::state::{Hold, Run};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Index {
    /// By item, the newest attempt under each reference. `Task::follows` leads to those before it.
    #[serde(with = "super::json::as_pairs")]
    pub latest: HashMap<Option<TaskNo>, HashMap<String, TaskNo>>,
    /// Tasks whose successors have yet to be scheduled.
    pub unpassed: BTreeSet<TaskNo>,
    pub open: BTreeSet<TaskNo>,
    /// Attempts that ended badly, even if they were retried or dropped since.
    pub failed: BTreeSet<TaskNo>,
    /// Attempts that ended in doubt, and that the run went on without.
    pub tolerated_doubts: BTreeSet<TaskNo>,
    /// Tasks under way that the engine can advance, which it does even in a paused or ended run.
    pub under_way: BTreeSet<TaskNo>,
    /// Tasks that are ready to begin, or have ended and need their successors scheduled.
    pub ready: BTreeSet<TaskNo>,
    pub joins: BTreeSet<TaskNo>,
    pub loops: BTreeSet<TaskNo>,
    pub asking: BTreeSet<TaskNo>,
    pub timers: BTreeSet<(Millis, TaskNo)>,
}

/// For each open JOIN, how many of its first members are known to be done. This is only a cache, so
/// it is ignored when runs are compared.
#[derive(Clone, Debug, Default)]
pub(crate) struct JoinProgress(pub HashMap<TaskNo, usize>);

impl PartialEq for JoinProgress {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Run {
    /// Puts the task into exactly the sets that its state calls for.
    pub(crate) fn reindex(&mut self, number: TaskNo) {
        let (task, index) = (&mut self.tasks[number], &mut self.index);
        let place = |set: &mut BTreeSet<TaskNo>, belongs: bool| {
            if belongs {
                set.insert(number)
            } else {
                set.remove(&number)
            };
        };
        let is_unpassed = !task.dropped && !task.is_passed();
        let is_open = !task.dropped && task.is_open();
        let is_in_pass = task.passes.as_ref().is_some_and(|passes| passes.unpassed > 0);
        let is_due = is_unpassed && task.hold == Hold::Nothing && !(is_open && is_in_pass);
        let is_under_way = is_open && task.started.is_some() && task.passes.is_none();
        place(&mut index.unpassed, is_unpassed);
        place(&mut index.open, is_open);
        place(&mut index.failed, task.status.is_bad());
        let is_tolerated = !task.dropped && task.status == TaskStatus::CompletedWithErrors;
        place(&mut index.tolerated_doubts, is_tolerated && task.cause == Some(Cause::InDoubt));
        place(&mut index.under_way, is_due && is_under_way);
        place(&mut index.ready, is_due && !is_under_way);
        place(&mut index.joins, is_open && task.hold == Hold::Members);
        place(&mut index.loops, is_open && task.passes.is_some());
        place(&mut index.asking, is_open && task.hold == Hold::Person);
        let deadline =
            task.next_expiry().filter(|_| is_open && !task.is_held_back()).map(|(at, _)| at);
        if let Some(old) = std::mem::replace(&mut task.deadline, deadline) {
            index.timers.remove(&(old, number));
        }
        index.timers.extend(deadline.map(|at| (at, number)));
        self.reindex_question(number);
    }
}
