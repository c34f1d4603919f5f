//! The result of a tool call, as the model sees it.

use convoke_calls::json::as_text;
use convoke_calls::{TaskStatus, ToolOutput, agent, http, mcp};
use convoke_plan::{Kind, Plan, Tool, ToolSource};
use serde_json::Value;

use crate::state::{Run, Task};

impl Run {
    /// The result, or the error, of a tool call that has ended.
    pub(crate) fn tool_output(&self, plan: &Plan, task: &Task) -> ToolOutput {
        match self.tool_of(plan, task).filter(|_| task.status == TaskStatus::Completed) {
            Some(tool) => read(tool, &task.output),
            None => {
                let why = task.reason.as_deref().unwrap_or("the call did not finish");
                let why = task.outcome().map_or_else(|| why.to_owned(), |cause| cause.explain(why));
                ToolOutput { is_error: true, ..ToolOutput::of(why) }
            }
        }
    }
}

fn read(tool: &Tool, output: &Value) -> ToolOutput {
    let whole = |value: &Value| ToolOutput::of(as_text(value));
    match &tool.source {
        ToolSource::A2a => agent::tool_output(output),
        ToolSource::Mcp { .. } => mcp::tool_output(output),
        ToolSource::Http { .. } => http::tool_output(output),
        ToolSource::Flow(_) if !output["content"].is_null() => whole(&output["content"]),
        ToolSource::Flow(_) | ToolSource::Spawn => whole(&without_transcripts(output)),
        ToolSource::Function if matches!(tool.node.kind, Kind::Function(_)) => {
            whole(&output["result"])
        }
        ToolSource::Function => whole(output),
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
