//! An agent's conversation, and the request for a model call. Both are derived from the tasks, so
//! that a turn stores only what it adds.

use std::collections::HashMap;

use convoke_calls::Input;
use convoke_calls::model::flow::{Entry, FlowRequest, user_message};
use convoke_calls::{TaskNo, TaskStatus};
use convoke_plan::Plan;
use serde_json::Value;

use crate::state::{Frame, Role, Run, Task};

/// The messages that an agent begins with.
pub(super) fn opening(agent: &Task) -> Result<Vec<Entry<'static>>, String> {
    let mut messages = match &agent.spec.input["messages"] {
        Value::Null => Vec::new(),
        Value::Array(earlier) => earlier.iter().cloned().map(Entry::Given).collect(),
        _ => return Err("the step's `messages` must be a list, such as an earlier agent's".into()),
    };
    messages.extend(user_message(Input(&agent.spec.input), "goal"));
    if messages.is_empty() {
        return Err("the step's `goal` is empty: check that the input has what it refers to".into());
    }
    Ok(messages)
}

impl Run {
    /// The messages of the agent's task `owner` before turn `until`, each with the task that it came from.
    pub fn transcript(
        &self,
        plan: &Plan,
        owner: TaskNo,
        until: usize,
    ) -> Vec<(Option<TaskNo>, Entry<'_>)> {
        let members = || {
            let earlier = self.members(owner).take_while(|(_, task)| task.iteration() < until);
            earlier.filter(|(_, task)| !task.retried)
        };
        let calls: HashMap<(TaskNo, usize), TaskNo> = members()
            .filter_map(|(number, task)| match task.spec.role? {
                Role::Call { turn, index, .. } => Some(((turn, index), number)),
                Role::Turn | Role::Discovery { .. } => None,
            })
            .collect();
        let opening = opening(&self.tasks[owner]).unwrap_or_default();
        let mut messages: Vec<_> = opening.into_iter().map(|message| (None, message)).collect();
        let is_reply = |task: &Task| {
            task.spec.role == Some(Role::Turn) && task.status == TaskStatus::Completed
        };
        for (number, turn) in members().filter(|(_, task)| is_reply(task)) {
            messages.push((Some(number), Entry::Reply(turn.turn())));
            for (index, call) in turn.turn().calls().enumerate() {
                let task = calls.get(&(number, index)).copied();
                let result = task.map(|task| self.tool_result(plan, &self.tasks[task]));
                let result = result.unwrap_or_else(|| Err("the call was not run".to_owned()));
                messages.push((task, Entry::Result(call, result)));
            }
        }
        messages
    }

    /// What a flow's model call sends. Every attempt gets the same, but for the model.
    pub fn model_request<'a>(&'a self, plan: &Plan, task: &'a Task) -> FlowRequest<'a> {
        let input = Input(&task.spec.input);
        let (asker, transcript, tools) = match task.spec.frame.zip(self.agent_of(plan, task)) {
            Some((Frame { owner, pass }, agent)) => (
                &self.tasks[owner],
                self.transcript(plan, owner, pass).into_iter().map(|(_, entry)| entry).collect(),
                self.catalog(owner, agent).into_iter().map(|offered| offered.shown).collect(),
            ),
            None => (task, Vec::from_iter(user_message(input, "prompt")), Vec::new()),
        };
        FlowRequest {
            input,
            system: Input(&asker.spec.input).text("system_prompt"),
            transcript,
            tools,
        }
    }
}
