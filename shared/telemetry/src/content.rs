//! Prompts, answers and tools' data, for those who ask for them.

use convoke_engine::{Run, Task};
use convoke_plan::{CallKind, Plan, TaskKind};
use serde_json::{Value, json};

use crate::otlp::Span;

/// Receivers refuse a whole batch that is too large.
const LONGEST_BYTES: usize = 128 << 10;

pub(crate) fn add(span: &mut Span, run: &Run, plan: &Plan, task: &Task) {
    let mut set = |key: &str, value: Value| {
        let text = Some(value.to_string()).filter(|_| !value.is_null());
        span.text(key, text.filter(|text| text.len() <= LONGEST_BYTES));
    };
    if let Some(call) = run.tool_call(task) {
        set("gen_ai.tool.call.arguments", call.arguments);
        return set("gen_ai.tool.call.result", (*task.output).clone());
    }
    let (input, output) = (&*task.spec.input, &*task.output);
    let (request, answer) = match task.kind() {
        TaskKind::Call(CallKind::Model) => (run.request_of(plan, task), output.clone()),
        TaskKind::Call(CallKind::ChatComplete | CallKind::TextComplete) => {
            let asked = either(input, ["userInput", "prompt"]);
            let listed = input["messages"].as_array().into_iter().flatten().cloned();
            let last = (!asked.is_null()).then(|| json!({ "role": "user", "content": asked }));
            let messages: Vec<Value> = listed.chain(last).collect();
            let answer = json!({ "content": output["result"], "tool_calls": output["toolCalls"] });
            (json!({ "system": input["instructions"], "messages": messages }), answer)
        }
        _ => return,
    };
    if !request["system"].is_null() {
        set("gen_ai.system_instructions", json!([text_part(&request["system"])]));
    }
    let messages = request["messages"].as_array().into_iter().flatten();
    let messages = messages.map(|it| json!({ "role": it["role"], "parts": parts(it) }));
    set("gen_ai.input.messages", messages.collect());
    if task.outcome().is_none() {
        let calls_tools = answer["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty());
        let reason = if calls_tools { "tool_call" } else { "stop" };
        let message =
            json!({ "role": "assistant", "parts": parts(&answer), "finish_reason": reason });
        set("gen_ai.output.messages", json!([message]));
    }
}

fn either<'v>(object: &'v Value, [first, second]: [&str; 2]) -> &'v Value {
    Some(&object[first]).filter(|value| !value.is_null()).unwrap_or(&object[second])
}

fn parts(message: &Value) -> Vec<Value> {
    let content = either(message, ["content", "message"]);
    if let Some(id) = message.get("tool_call_id") {
        return vec![json!({ "type": "tool_call_response", "id": id, "response": content })];
    }
    let calls = message["tool_calls"].as_array().into_iter().flatten().map(|call| {
        let (id, arguments) = (
            either(call, ["id", "taskReferenceName"]),
            either(call, ["arguments", "inputParameters"]),
        );
        json!({ "type": "tool_call", "id": id, "name": call["name"], "arguments": arguments })
    });
    let text = (!content.is_null() && *content != "").then(|| text_part(content));
    text.into_iter().chain(calls).collect()
}

fn text_part(content: &Value) -> Value {
    let text = content.as_str().map_or_else(|| content.to_string(), str::to_owned);
    json!({ "type": "text", "content": text })
}
