//! The earlier turns of a chat. They are derived from the run, and never stored a second time.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::nodes::as_text;
use crate::{Json, Run, Task};

/// Each task with its place among the earlier ones.
type ByReference<'a> = HashMap<&'a str, Vec<(usize, &'a Task)>>;

/// The messages that follow a chat task's own: its results in earlier passes of its loop, and
/// those of its `participants`. Every attempt of the task gets the same.
pub fn chat_history(run: &Run, chat: &Task) -> Vec<Value> {
    let input = &chat.spec.input;
    if chat.spec.frame.is_none() && input["participants"].is_null() {
        return Vec::new();
    }
    let first_attempt = &run.tasks[chat.activation];
    let had_succeeded = |task: &&Task| {
        let had_ended = task.ended_among.is_some_and(|among| among <= chat.activation);
        !task.dropped && task.status.is_successful() && had_ended
    };
    let earlier: Vec<&Task> = run.tasks[..chat.activation].iter().filter(had_succeeded).collect();
    let mut by_reference = ByReference::new();
    for (position, task) in earlier.iter().enumerate() {
        by_reference.entry(&task.spec.reference).or_default().push((position, task));
    }
    let replays_own_text =
        input["llmProvider"] != "anthropic" && input["previousResponseId"].is_null();
    let mut turns = Vec::new();
    for (position, task) in earlier.iter().enumerate() {
        let is_own = task.spec.reference == first_attempt.spec.reference;
        let role = input["participants"][&task.spec.reference].as_str();
        match task.output["toolCalls"].as_array().filter(|calls| !calls.is_empty()) {
            Some(calls) if is_own || role.is_some() => {
                turns.extend(tool_turns(calls, position, &by_reference))
            }
            _ => {
                let role = role.or((is_own && replays_own_text).then_some("assistant"));
                let said = task.output.get("result").unwrap_or(&task.output);
                turns.extend(role.map(|role| json!({ "role": role, "message": as_text(said) })));
            }
        }
    }
    turns
}

/// The exchanges that a chat continues by `previousResponseId`, oldest first: each one's input, and
/// its answer as a message. Providers' chat APIs keep no conversation, so the run supplies it.
pub fn continued_exchanges(run: &Run, chat: &Task) -> Vec<(Json, Value)> {
    let mut exchanges = Vec::new();
    let mut earlier = run.tasks[..chat.activation].iter().rev();
    let mut latest = chat;
    while let Some(id) =
        latest.spec.input["previousResponseId"].as_str().filter(|id| !id.is_empty())
    {
        let gave_it = |task: &&Task| {
            task.spec.type_name == chat.spec.type_name && task.output["responseId"] == id
        };
        let Some(task) = earlier.find(gave_it) else { break };
        let answer = match &task.output["toolCalls"] {
            Value::Null => {
                json!({ "role": "assistant", "message": as_text(&task.output["result"]) })
            }
            calls => json!({ "role": "tool_call", "toolCalls": calls }),
        };
        exchanges.push((task.spec.input.clone(), answer));
        latest = task;
    }
    exchanges.reverse();
    exchanges
}

/// The calls that a task with the call's id has answered, then those answers.
fn tool_turns(calls: &[Value], asked_at: usize, by_reference: &ByReference) -> Vec<Value> {
    let answered = calls.iter().filter_map(|call| {
        // Some models use the same id in every turn, so it is the first such task after the call.
        let namesakes = by_reference.get(call["taskReferenceName"].as_str()?)?;
        let (_, tool) = namesakes.get(namesakes.partition_point(|&(at, _)| at <= asked_at))?;
        let answer = crate::fold::overlay(call, &json!({ "output": tool.output }));
        Some((call, json!({ "role": "tool", "toolCalls": [answer] })))
    });
    let (calls, answers): (Vec<&Value>, Vec<Value>) = answered.unzip();
    let asked = (!calls.is_empty()).then(|| json!({ "role": "tool_call", "toolCalls": calls }));
    asked.into_iter().chain(answers).collect()
}
