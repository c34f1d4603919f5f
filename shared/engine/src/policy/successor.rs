//! A run's only successor takes its place, and so adds no depth. Where a run may start several, each
//! adds a level, or their number could double for ever.

use std::collections::HashSet;

use convoke_calls::TaskNo;
use convoke_plan::{Kind, NodeId, Plan, TaskKind};

use crate::state::{Run, Task};

impl Run {
    /// Whether this is a START_WORKFLOW task, the run has had no other, and none can follow.
    pub fn starts_only_successor(&self, plan: &Plan, number: TaskNo) -> bool {
        let is_start = |task: &&Task| task.kind() == TaskKind::StartWorkflow;
        let Some(task) = self.tasks.get(number).filter(is_start) else { return false };
        let is_other = |other: &Task| !other.dropped && other.first_attempt != task.first_attempt;
        let written = plan.find(&task.spec.reference).filter(|_| task.spec.role.is_none());
        written.is_some_and(|node| !may_start_another(plan, node))
            && !self.tasks.iter().filter(is_start).any(is_other)
    }
}

/// Whether a START_WORKFLOW can run after `start` or beside it, `start` itself included.
fn may_start_another(plan: &Plan, start: NodeId) -> bool {
    let with_holders = |id| std::iter::successors(Some(id), |&id: &NodeId| plan.nodes[id].parent);
    let mut pending = Vec::from_iter(plan.nodes[start].next);
    for holder in with_holders(start).skip(1) {
        let node = &plan.nodes[holder];
        match node.kind {
            Kind::Loop(_) => return true,
            // Its other cases were not chosen.
            Kind::Switch(_) => pending.extend(node.next.into_iter().chain(node.on_error)),
            _ => pending.push(holder),
        }
    }
    let mut reached = HashSet::new();
    while let Some(id) = pending.pop() {
        let node = &plan.nodes[id];
        if reached.insert(id) {
            pending.extend(node.next.into_iter().chain(node.on_error));
            if let Kind::Goto(goto) = &node.kind {
                pending.extend(goto.cases.iter().map(|(_, to)| *to).chain(goto.default));
            }
        }
    }
    let is_other = |&id: &NodeId| id != start && matches!(plan.nodes[id].kind, Kind::StartWorkflow);
    (0..plan.nodes.len()).filter(is_other).flat_map(with_holders).any(|id| reached.contains(&id))
}
