//! The JOIN reducer, and EXCLUSIVE_JOIN.

use convoke_calls::{Failure, TaskNo, TaskStatus};
use convoke_expr::snug_copy;
use convoke_plan::{Kind, Members, Node, NodeId};
use serde_json::{Map, Value};

use crate::decide::Decision;
use crate::kinds::FORKED_REFERENCES;
use crate::log::Ended;
use crate::state::Task;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Pending,
    /// It will not run: it is in a case that was not chosen, or in a task that was skipped.
    Absent,
    Done(TaskNo),
}

impl Decision<'_> {
    /// Ends the joins that wait for nothing more, or one that would wait for ever. True if any ended.
    pub(crate) fn close_joins(&mut self) -> bool {
        let mut waiting = None;
        let joins = self.run.index.joins.clone();
        for &task in &joins {
            let Some(node) = self.node(task) else { return true };
            let awaited = match &node.kind {
                Kind::Join(members) => self.reduce(task, &node, members),
                Kind::ExclusiveJoin(members) => self.pick(task, &node, members),
                _ => None,
            };
            waiting = waiting.or(awaited.map(|member| (task, member)));
        }
        let index = &self.run.index;
        if index.joins.len() < joins.len() {
            return true;
        }
        let is_all_still = index.open.len() == index.joins.len() + index.loops.len();
        let Some((task, member)) = waiting.filter(|_| is_all_still) else { return false };
        let why =
            format!("it waits for \"{member}\", which cannot end before it does: correct joinOn");
        self.fail(task, Failure::terminal(why));
        true
    }

    /// Ends the JOIN, or gives the first member that it still waits for.
    fn reduce(&mut self, task: TaskNo, node: &Node, members: &Members) -> Option<String> {
        // Members before this one are known to be done, so a wide JOIN looks at each about once.
        let mut position = self.run.join_progress.0.remove(&task).unwrap_or(0);
        while let Some((reference, standing)) = self.joined(node, members, position) {
            if standing == Standing::Pending {
                let reference = reference.to_owned();
                self.run.join_progress.0.insert(task, position);
                return Some(reference);
            }
            position += 1;
        }
        let done: Vec<&Task> = (0..position)
            .filter_map(|position| match self.joined(node, members, position)?.1 {
                Standing::Done(member) => Some(self.task(member)),
                Standing::Pending | Standing::Absent => None,
            })
            .collect();
        let has_output =
            |member: &&&Task| member.output.as_object().is_none_or(|map| !map.is_empty());
        let output: Map<String, Value> = (done.iter().filter(has_output))
            .map(|member| (self.run.full_reference(member), snug_copy(&member.output)))
            .collect();
        let failures: Vec<String> =
            done.iter().filter(|member| member.status.is_bad()).map(|m| self.describe(m)).collect();
        // As in Conductor, members that were only cancelled cancel the JOIN, which terminates the run.
        let has_failed =
            done.iter().any(|it| it.status.is_bad() && it.status != TaskStatus::Canceled);
        let has_errors = done.iter().any(|member| member.status == TaskStatus::CompletedWithErrors);
        let output = Value::Object(output);
        if !failures.is_empty() {
            let status = if has_failed { TaskStatus::Failed } else { TaskStatus::Canceled };
            self.fail(task, Failure::new(status, failures.join("; ")).with_output(output));
        } else if has_errors && self.check_size("the task's output", &output).is_ok() {
            self.end_task(Ended::new(task, TaskStatus::CompletedWithErrors).with(output.into()));
        } else {
            self.complete(task, node, output);
        }
        None
    }

    /// Ends the EXCLUSIVE_JOIN, or gives the member that it still waits for.
    fn pick(&mut self, task: TaskNo, node: &Node, members: &[NodeId]) -> Option<String> {
        let references = || members.iter().map(|&id| self.cx.plan.nodes[id].reference.as_str());
        let chosen = (references().filter_map(|reference| self.run.current(reference)))
            .map(|member| self.task(member))
            .find(|member| member.status != TaskStatus::Skipped);
        match chosen {
            Some(member) if !member.is_passed() => return Some(member.spec.reference.clone()),
            Some(member) if member.status.is_bad() => {
                self.fail(task, Failure::retryable(self.describe(member)));
            }
            Some(member) => self.complete(task, node, (*member.output).clone()),
            None => {
                let names = references().collect::<Vec<_>>().join(", ");
                let why =
                    format!("none of [{names}] ran: add a defaultExclusiveJoinTask that does");
                self.fail(task, Failure::terminal(why));
            }
        }
        None
    }

    fn describe(&self, member: &Task) -> String {
        let reason = self.run.why(member);
        format!("{} ended {}: {reason}", self.run.full_reference(member), member.status.as_str())
    }

    fn joined(&self, join: &Node, members: &Members, position: usize) -> Option<(&str, Standing)> {
        match members {
            Members::Listed(listed) => {
                let member = *listed.get(position)?;
                Some((&self.cx.plan.nodes[member].reference, self.standing(join, member)))
            }
            Members::Forked(fork) => {
                let fork = self.task(self.run.current(&self.cx.plan.nodes[*fork].reference)?);
                let reference = fork.spec.input[FORKED_REFERENCES].get(position)?.as_str()?;
                let standing = self.passed(reference).map_or(Standing::Pending, Standing::Done);
                (fork.status == TaskStatus::Completed).then_some((reference, standing))
            }
        }
    }

    fn passed(&self, reference: &str) -> Option<TaskNo> {
        self.run.current(reference).filter(|&task| self.task(task).is_passed())
    }

    fn standing(&self, join: &Node, member: NodeId) -> Standing {
        let plan = self.cx.plan;
        let own = self.passed(&plan.nodes[member].reference);
        let holds_join =
            |id| join.parent.is_some_and(|p| p == id || plan.ancestors(p).any(|a| a == id));
        let around: Vec<NodeId> = plan.ancestors(member).collect();
        for &id in around.iter().rev() {
            let node = &plan.nodes[id];
            if matches!(node.kind, Kind::Loop(_)) && holds_join(id) {
                continue;
            }
            let Some(holder) = self.passed(&node.reference).map(|task| self.task(task)) else {
                return Standing::Pending;
            };
            let leads_to_member = match &node.kind {
                Kind::Loop(_) => {
                    // The member may have run only in an earlier pass.
                    let last = self.run.attempts_under(None, &plan.nodes[member].reference).next();
                    let in_this_loop = last.filter(|&last| last > holder.first_attempt);
                    return in_this_loop.map_or(Standing::Absent, Standing::Done);
                }
                Kind::Switch(switch) => {
                    holder.chosen_branch(switch).is_some_and(|case| case.nodes().contains(&member))
                }
                _ => holder.status == TaskStatus::Completed,
            };
            if !leads_to_member {
                return Standing::Absent;
            }
        }
        let Some(task) = own else { return Standing::Pending };
        // A switch completes before its case runs, but is joined only after it.
        if let Kind::Switch(switch) = &plan.nodes[member].kind
            && let Some(case) = self.task(task).chosen_branch(switch)
            && self.standing(join, case.last) == Standing::Pending
        {
            return Standing::Pending;
        }
        Standing::Done(task)
    }
}
