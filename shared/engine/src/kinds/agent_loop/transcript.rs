//! An agent's whole conversation. It is derived from the tasks, so that a turn stores only what it adds.

use std::borrow::Cow;
use std::collections::HashMap;

use convoke_calls::model::flow::Entry;
use convoke_calls::{Input, TaskNo, TaskStatus, ToolOutput};
use convoke_plan::Plan;
use serde_json::Value;

use crate::state::{Role, Run, Task};

/// The messages that an agent begins with, after those that it remembers.
pub(super) fn opening(agent: &Task) -> Result<Vec<Entry<'_>>, String> {
    let mut messages = match &agent.spec.input["messages"] {
        Value::Null => Vec::new(),
        Value::Array(earlier) => earlier.iter().map(Cow::Borrowed).map(Entry::Given).collect(),
        _ => return Err("the step's `messages` must be a list, such as an earlier agent's".into()),
    };
    messages.extend(Entry::of_step(Input(&agent.spec.input), "goal"));
    if messages.is_empty() {
        return Err("the step's `goal` is empty: check that the input has what it refers to".into());
    }
    Ok(messages)
}

impl Run {
    /// The messages of the agent's task `owner`, each with the task that it came from. Those of
    /// earlier turns are left out.
    pub fn transcript(&self, plan: &Plan, owner: TaskNo) -> Vec<(Option<TaskNo>, Entry<'_>)> {
        let mut all =
            self.transcript_before(owner, usize::MAX, |_, task| self.tool_output(plan, task));
        all.split_off(self.remembered(owner).len())
    }

    /// Those before pass `until`. `output` gives the result that has this index among them.
    pub(super) fn transcript_before(
        &self,
        owner: TaskNo,
        until: usize,
        output: impl Fn(usize, &Task) -> ToolOutput,
    ) -> Vec<(Option<TaskNo>, Entry<'_>)> {
        let calls: HashMap<(TaskNo, usize), TaskNo> = (self.members_before(owner, until))
            .filter_map(|(number, task)| match task.spec.role? {
                Role::Call { turn, index, .. } => Some(((turn, index), number)),
                Role::Turn | Role::Summary | Role::Discovery { .. } => None,
            })
            .collect();
        let opening = opening(&self.tasks[owner]).unwrap_or_default();
        let mut messages: Vec<_> =
            self.remembered(owner).chain(opening).map(|message| (None, message)).collect();
        for (number, turn) in self.completed_before(owner, until, Role::Turn) {
            messages.push((Some(number), Entry::Reply(turn.turn())));
            for (index, call) in turn.turn().calls().enumerate() {
                let task = calls.get(&(number, index)).copied();
                let result = match task {
                    Some(task) => output(messages.len(), &self.tasks[task]),
                    None => ToolOutput {
                        is_error: true,
                        ..ToolOutput::of("the call was not run".into())
                    },
                };
                messages.push((task, Entry::Result(call, result)));
            }
            if let Some(fault) = turn.turn().fault() {
                let correction =
                    format!("That will not do: {fault}. Give your whole answer again.");
                messages.push((None, Entry::of_user(correction)));
            }
        }
        messages
    }

    fn members_before(&self, owner: TaskNo, until: usize) -> impl Iterator<Item = (TaskNo, &Task)> {
        let earlier = self.members(owner).take_while(move |(_, task)| task.iteration() < until);
        earlier.filter(|(_, task)| !task.retried)
    }

    /// The turns, or the summaries, that a model answered before pass `until`.
    pub(super) fn completed_before(
        &self,
        owner: TaskNo,
        until: usize,
        role: Role,
    ) -> impl Iterator<Item = (TaskNo, &Task)> {
        let is_wanted =
            move |task: &Task| task.spec.role == Some(role) && task.status == TaskStatus::Completed;
        self.members_before(owner, until).filter(move |(_, task)| is_wanted(task))
    }
}
