//! What an SDK agent has beyond a flow's: a context that its functions share, and hand-offs.

use convoke_calls::json::{as_text, overlay};
use convoke_calls::{TaskNo, TaskStatus};
use convoke_plan::{Handoff, Plan, Tool, ToolSource};
use serde_json::{Value, json};

use super::history::Window;
use crate::decide::Decision;
use crate::state::{Role, Run, Task};

/// The keys by which the SDKs' workers get the context, and give their changes to it.
const STATE: &str = "_agent_state";
const CHANGES: &str = "_state_updates";

pub(super) fn is_final_handoff(tool: &Tool) -> bool {
    matches!(
        tool.source,
        ToolSource::SdkAgent { handoff: Some(Handoff { is_final: true, .. }), .. }
    )
}

/// What the function itself returned.
pub(super) fn without_changes(output: &Value) -> Value {
    let entries = output.as_object().into_iter().flatten();
    entries.filter(|(key, _)| *key != CHANGES).map(|(key, it)| (key, it.clone())).collect()
}

impl Run {
    fn completed_calls<'a>(
        &'a self,
        plan: &'a Plan,
        owner: TaskNo,
    ) -> impl Iterator<Item = (&'a Tool, &'a Task)> {
        let done = self.members(owner).filter(|(_, task)| task.status == TaskStatus::Completed);
        done.filter_map(move |(_, task)| Some((self.tool_of(plan, task)?, task)))
    }

    /// The input's `context`, with what functions and the agents that were handed to have changed.
    pub(super) fn shared_context(&self, plan: &Plan, owner: TaskNo) -> Value {
        let changes =
            self.completed_calls(plan, owner).filter_map(|(tool, task)| match tool.source {
                ToolSource::SdkWorker { .. } => task.output.get(CHANGES),
                ToolSource::SdkAgent { handoff: Some(_), .. } => task.output.get("context"),
                _ => None,
            });
        changes.fold(overlay(&json!({}), &self.start.input["context"]), |all, next| {
            overlay(&all, next)
        })
    }

    /// The answer of an agent that has taken the request over for good.
    pub(super) fn handed_answer<'a>(&'a self, plan: &'a Plan, owner: TaskNo) -> Option<&'a Value> {
        let mut calls = plan.is_sdk_agent.then(|| self.completed_calls(plan, owner))?;
        calls.find(|(tool, _)| is_final_handoff(tool)).map(|(_, task)| &task.output["content"])
    }
}

impl Decision<'_> {
    /// The model cannot write the context itself.
    pub(super) fn worker_input(&self, owner: TaskNo, args: &Value) -> Value {
        let mut input = args.as_object().cloned().unwrap_or_default();
        input.shift_remove(STATE);
        let context = self.run.shared_context(self.cx.plan, owner);
        input.extend((context != json!({})).then(|| (STATE.to_owned(), context)));
        input.into()
    }

    pub(super) fn agent_input(
        &self,
        owner: TaskNo,
        handoff: Option<Handoff>,
        args: &Value,
    ) -> Value {
        let request = args["request"].as_str().filter(|it| !it.trim().is_empty());
        let Some(handoff) = handoff else { return json!({ "prompt": request }) };
        let prompt = match (handoff.sees_history.then(|| self.conversation_so_far(owner)), request)
        {
            (Some(so_far), Some(note)) => {
                format!("{so_far}\n\nThe agent that hands this to you adds:\n{note}")
            }
            (so_far, request) => so_far.or(request.map(str::to_owned)).unwrap_or_default(),
        };
        let context = self.run.shared_context(self.cx.plan, owner);
        json!({ "prompt": prompt, "media": self.run.start.input["media"], "context": context })
    }

    /// As the agent's model last saw it. It goes as text, since the other agent has other tools.
    fn conversation_so_far(&self, owner: TaskNo) -> String {
        let window = self.member(owner, Role::Turn).map(|turn| Window::of(self.task(turn)));
        let pass = self.task(owner).iteration();
        match &self
            .run
            .history(self.cx.plan, owner, pass, window.unwrap_or_default())
            .into_entries()[..]
        {
            [_] => as_text(&self.run.start.input["prompt"]),
            entries => {
                let lines = entries.iter().map(|it| format!("[{}] {}", it.role(), it.text()));
                let text = Vec::from_iter(lines).join("\n\n");
                format!(
                    "<conversation>\n{text}\n</conversation>\n\nGo on from here, and answer the user's last message."
                )
            }
        }
    }
}
