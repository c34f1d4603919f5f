//! The result of a tool call, as the model sees it.

use convoke_calls::json::{as_text, items};
use convoke_calls::{TaskStatus, ToolOutput, agent, http, mcp};
use convoke_plan::{Kind, Plan, Tool, ToolSource};
use serde_json::Value;

use super::sdk::without_changes;
use crate::state::{Role, Run, Task};

/// Well above what is left in a history, since the part of an output that is measured holds more than its text.
const LARGE_RESULT: usize = 2000;

impl Run {
    /// A quick test that the call succeeded and gave much. It is false where that is not plain.
    pub(super) fn has_large_result(&self, plan: &Plan, task: &Task) -> bool {
        let (output, tool) = (&*task.output, self.tool_of(plan, task));
        let shown = match tool.filter(|_| task.status == TaskStatus::Completed).map(|it| &it.source)
        {
            Some(ToolSource::A2a) if !agent::is_question(output) => {
                output.get("data").unwrap_or(&output["text"])
            }
            Some(ToolSource::Mcp { .. }) if output["isError"] != true => &output["content"],
            Some(ToolSource::Lambda) => &output["result"],
            Some(ToolSource::Http { .. }) => &output["response"]["body"],
            Some(ToolSource::Flow(_) | ToolSource::SdkAgent { .. }) => &output["content"],
            Some(ToolSource::Function | ToolSource::SdkWorker { .. }) => output,
            Some(
                ToolSource::A2a | ToolSource::Ask | ToolSource::Mcp { .. } | ToolSource::Spawn,
            )
            | None => {
                return false;
            }
        };
        is_large(shown)
    }

    /// Whether it is a tool call that has ended, and whose model is told of an error.
    pub fn is_failed_tool_call(&self, plan: &Plan, task: &Task) -> bool {
        let stands = !task.is_open() && !task.retried && task.status != TaskStatus::Canceled;
        matches!(task.spec.role, Some(Role::Call { .. }))
            && stands
            && !self.has_large_result(plan, task)
            && self.tool_output(plan, task).is_error
    }

    /// The result, or the error, of a tool call that has ended.
    pub fn tool_output(&self, plan: &Plan, task: &Task) -> ToolOutput {
        let mut shown =
            match self.tool_of(plan, task).filter(|_| task.status == TaskStatus::Completed) {
                Some(tool) => read(tool, &task.output),
                None => {
                    let why = task.reason.as_deref().unwrap_or("the call did not finish");
                    let why =
                        task.outcome().map_or_else(|| why.to_owned(), |cause| cause.explain(why));
                    ToolOutput { is_error: true, ..ToolOutput::of(why) }
                }
            };
        if task.may_have_taken_effect() && task.delegation.is_none() {
            shown.lines.push("[no answer came, so the call may have taken effect]".to_owned());
        }
        // The model would otherwise tell of what it had asked for.
        let note = |edits: &Value| format!("[an approver changed the arguments, to {edits}]");
        shown.lines.extend(task.edits.as_ref().map(|edits| note(&edits.arguments)));
        shown
    }
}

pub(super) fn read(tool: &Tool, output: &Value) -> ToolOutput {
    let whole = |value: &Value| ToolOutput::of(as_text(value));
    match &tool.source {
        ToolSource::A2a => agent::tool_output(output),
        ToolSource::Ask => {
            let said = [&output["content"], &output["data"]].into_iter().filter(|it| !it.is_null());
            let files = items(&output["files"]).to_vec();
            ToolOutput { lines: said.map(as_text).collect(), files, is_error: false }
        }
        ToolSource::Mcp { .. } => mcp::tool_output(output),
        ToolSource::Http { .. } => http::tool_output(output),
        ToolSource::Lambda => whole(&output["result"]),
        ToolSource::SdkAgent { .. } => whole(&output["content"]),
        ToolSource::Flow(_) if !output["content"].is_null() => whole(&output["content"]),
        ToolSource::Flow(_) | ToolSource::Spawn => whole(&without_transcripts(output)),
        ToolSource::Function if matches!(tool.node.kind, Kind::Function(_)) => {
            whole(&output["result"])
        }
        ToolSource::Function => whole(output),
        ToolSource::SdkWorker { .. } => whole(&without_changes(output)),
    }
}

/// A child's output may hold an agent's whole output, at any depth. This keeps only the answer.
fn without_transcripts(output: &Value) -> Value {
    let is_agents =
        ["content", "messages", "iterations"].iter().all(|key| output.get(key).is_some());
    match output {
        _ if is_agents => output["content"].clone(),
        Value::Array(items) => items.iter().map(without_transcripts).collect(),
        Value::Object(map) => map.iter().map(|(key, it)| (key, without_transcripts(it))).collect(),
        other => other.clone(),
    }
}

/// It stops counting at the limit, since an output may be huge.
fn is_large(output: &Value) -> bool {
    fn left_after(value: &Value, left: usize) -> Option<usize> {
        let after = |left, item| left_after(item, left);
        let left = left.checked_sub(value.as_str().map_or(1, str::len))?;
        match value {
            Value::Array(items) => items.iter().try_fold(left, after),
            Value::Object(fields) => fields.values().try_fold(left, after),
            _ => Some(left),
        }
    }
    left_after(output, LARGE_RESULT).is_none()
}
