//! The result of a tool call, as the model sees it.

use convoke_calls::TaskStatus;
use convoke_calls::json::as_text;
use convoke_calls::{agent, http, mcp};
use convoke_plan::{Kind, Plan, Tool, ToolSource};
use serde_json::Value;

use crate::state::{Run, Task};

impl Run {
    /// The result, or the error, of a tool call that has ended.
    pub(crate) fn tool_result(&self, plan: &Plan, task: &Task) -> Result<String, String> {
        match self.tool_of(plan, task).filter(|_| task.status == TaskStatus::Completed) {
            Some(tool) => read(tool, task),
            None => {
                let why = task.reason.as_deref().unwrap_or("the call did not finish");
                Err(task.outcome().map_or_else(|| why.to_owned(), |cause| cause.explain(why)))
            }
        }
    }
}

fn read(tool: &Tool, task: &Task) -> Result<String, String> {
    let output = &*task.output;
    Ok(as_text(match &tool.source {
        ToolSource::A2a => {
            return agent::text_in(output, !task.spec.input["outputSchema"].is_null());
        }
        ToolSource::Mcp { .. } => return mcp::text_in(output),
        ToolSource::Http { .. } => http::body_in(output),
        ToolSource::Flow(_) if !output["content"].is_null() => &output["content"],
        ToolSource::Flow(_) | ToolSource::Spawn => {
            return Ok(as_text(&without_transcripts(output)));
        }
        ToolSource::Function if matches!(tool.node.kind, Kind::Function(_)) => &output["result"],
        ToolSource::Function => output,
    }))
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
