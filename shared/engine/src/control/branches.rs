//! Which of a run's tasks ran side by side, and so cannot have seen each other's results.

use std::collections::{HashMap, HashSet};

use convoke_calls::TaskNo;
use convoke_plan::{Kind, Members, NodeId, Plan};

use crate::kinds::FORKED_REFERENCES;
use crate::state::{Frame, Role, Run, Task};

/// One branch of a FORK_JOIN, of a parallel step or a fan-out, or of an agent turn's tool calls.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Branch {
    /// The task that set the branches going.
    split: TaskNo,
    branch: usize,
}

pub(crate) struct Branches<'a> {
    run: &'a Run,
    plan: &'a Plan,
    /// For each task, the branches that it is in.
    each: Vec<Vec<Branch>>,
}

impl<'a> Branches<'a> {
    pub fn of(run: &'a Run, plan: &'a Plan) -> Self {
        let mut each: Vec<Vec<Branch>> = Vec::with_capacity(run.tasks.len());
        let (mut latest, mut forked) = (HashMap::<NodeId, TaskNo>::new(), HashMap::new());
        for (number, task) in run.tasks.iter().enumerate() {
            let written = plan.find(&task.spec.reference);
            let holder = match (task.spec.role, written) {
                (Some(Role::Call { turn, index, .. }), _) => Some((turn, Some(index))),
                (Some(_), _) => task.spec.frame.map(|frame| (frame.owner, None)),
                (None, Some(id)) if plan.is_flow => task.spec.frame.map(|Frame { owner, pass }| {
                    let holder = plan.nodes[id].parent.map(|parent| &plan.nodes[parent].kind);
                    let branch = holder.and_then(|holder| branch_of(holder, id));
                    (owner, if task.kind().is_lane() { Some(pass) } else { branch })
                }),
                (None, Some(id)) => plan.nodes[id].parent.and_then(|parent| {
                    Some((*latest.get(&parent)?, branch_of(&plan.nodes[parent].kind, id)))
                }),
                (None, None) => forked.get(task.spec.reference.as_str()).copied(),
            };
            each.push(holder.map_or_else(Vec::new, |(split, branch)| {
                let own = branch.map(|branch| Branch { split, branch });
                each.get(split).into_iter().flatten().copied().chain(own).collect()
            }));
            latest.extend(written.map(|id| (id, number)));
            if written.is_some_and(|id| matches!(plan.nodes[id].kind, Kind::ForkJoinDynamic)) {
                let names = task.spec.input[FORKED_REFERENCES].as_array().into_iter().flatten();
                let names = names.filter_map(|name| name.as_str()).enumerate();
                forked.extend(names.map(|(branch, name)| (name, (number, Some(branch)))));
            }
        }
        Self { run, plan, each }
    }

    /// For each task, whether it came before `target` or ran beside it.
    pub fn independent_of(&self, target: TaskNo) -> Vec<bool> {
        let (tasks, own) = (&self.run.tasks, &self.each[target]);
        let first = tasks[target].first_attempt;
        let is_beside = |number: TaskNo| {
            self.each[number].iter().any(|branch| branch.split < first && !own.contains(branch))
        };
        let mut found: Vec<bool> = (0..tasks.len()).map(|it| it < first || is_beside(it)).collect();

        // A JOIN in another branch may have waited for `target` or for a task after it. Whatever
        // was scheduled after such a JOIN ended may then depend on `target`.
        let later = tasks.iter().zip(&found).filter(|(task, kept)| !task.dropped && !**kept);
        let later: HashSet<NodeId> =
            later.filter_map(|(task, _)| self.plan.find(&task.spec.reference)).collect();
        let crossings = (tasks.iter().enumerate())
            .filter(|(number, task)| !task.dropped && is_beside(*number))
            .filter(|(_, task)| self.awaited_by(task).iter().any(|id| later.contains(id)));
        let crossed =
            crossings.filter_map(|(_, join)| join.task_count_at_end.filter(|&it| it > first));
        found.iter_mut().skip(crossed.min().unwrap_or(usize::MAX)).for_each(|kept| *kept = false);
        found
    }

    fn awaited_by(&self, task: &Task) -> &[NodeId] {
        match self.plan.find(&task.spec.reference).map(|id| &self.plan.nodes[id].kind) {
            Some(Kind::Join(Members::Listed(members)) | Kind::ExclusiveJoin(members)) => members,
            _ => &[],
        }
    }
}

/// Which of `holder`'s branches has `node`. A plan numbers nodes in the order written, so each
/// branch is a consecutive range.
fn branch_of(holder: &Kind, node: NodeId) -> Option<usize> {
    match holder {
        Kind::ForkJoin(branches) => Some(branches.partition_point(|branch| branch.first <= node)),
        Kind::Parallel(branches) => Some(branches.partition_point(|(_, first)| *first <= node)),
        _ => None,
    }
}
