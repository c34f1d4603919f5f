//! A run as Conductor's SDKs read an agent's.

use convoke_calls::model::flow::{Entry, Turn};
use convoke_engine::{Cause, Run, RunStatus, Verdict, overlay};
use convoke_plan::{Plan, TaskKind};
use serde_json::{Value, json};

/// Marks a message as one of a run's own. Python's SDK sends those back as a session's history, which
/// the thread already has.
pub const MESSAGES_RUN: &str = "executionId";

/// Its status, and its output if it has one. The SDKs take an approver's no for a way to complete.
pub fn ending(run: &Run, plan: &Plan) -> (RunStatus, Option<Value>) {
    if plan.is_sdk_agent && run.outcome() == Some(Cause::Denied) {
        let mut rulings = run.tasks.iter().flat_map(|task| task.rulings());
        let comment =
            rulings.rfind(|it| it.verdict == Verdict::Denied).and_then(|it| it.reason.as_ref());
        let output = json!({ "result": null, "finishReason": "rejected", "rejectionReason": comment.or(run.reason.as_ref()) });
        return (RunStatus::Completed, Some(output));
    }
    let mut output = run.output.as_object().cloned().filter(|_| run.status == RunStatus::Completed);
    if let Some(output) = output.as_mut().filter(|_| plan.is_flow)
        && let Some(content) = output.shift_remove("content")
    {
        output.entry("result").or_insert(content);
    }
    (run.status, output.map(Value::from))
}

/// With the run's own messages, which is where the SDKs look for them.
pub(super) fn variables(run: &Run, plan: &Plan) -> Value {
    let Some((number, agent)) =
        run.shown_tasks().filter(|(_, it)| it.kind() == TaskKind::AgentLoop).last()
    else {
        return (*run.variables).clone();
    };
    let system =
        agent.spec.input.get("system_prompt").map(|it| json!({ "role": "system", "message": it }));
    let transcript = run.transcript(plan, number);
    let all = system.into_iter().chain(transcript.iter().map(|(_, entry)| message(entry)));
    let marked = all.map(|it| overlay(&it, &json!({ MESSAGES_RUN: run.id })));
    overlay(&run.variables, &json!({ "messages": Value::from_iter(marked) }))
}

fn message(entry: &Entry) -> Value {
    let written = entry.to_json();
    let call = |it: convoke_calls::model::ToolCall| json!({ "name": it.name, "taskReferenceName": it.id, "input": it.arguments });
    match (entry.role(), Vec::from_iter(Turn(&written).calls().map(call))) {
        ("tool", _) => {
            json!({ "role": "tool", "message": entry.text(), "toolCallId": written["tool_call_id"] })
        }
        (role, calls) if calls.is_empty() => json!({ "role": role, "message": entry.text() }),
        (_, calls) => {
            json!({ "role": "tool_call", "message": written["content"], "tool_calls": calls })
        }
    }
}
