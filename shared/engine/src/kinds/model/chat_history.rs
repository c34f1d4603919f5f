//! The earlier turns of a chat. They are derived from the run, and never stored a second time.

use std::collections::{BTreeSet, HashMap};

use convoke_calls::TaskNo;
use convoke_calls::json::{as_text, overlay};
use convoke_calls::model::conductor::History;
use serde_json::{Value, json};

use crate::state::{Json, Run, Task};

impl Run {
    /// The history is the same for every attempt of the task.
    pub(crate) fn chat_history(&self, chat: &Task) -> History {
        History { continued: self.continued_exchanges(chat), later: self.later_messages(chat) }
    }

    /// The chat's own results in earlier passes of its loop, and those of its `participants`.
    fn later_messages(&self, chat: &Task) -> Vec<Value> {
        let input = &chat.spec.input;
        let participants = input["participants"].as_object().into_iter().flat_map(|it| it.keys());
        let speakers = participants.chain([&chat.spec.reference]);
        let earlier: BTreeSet<TaskNo> =
            speakers.flat_map(|it| self.successes_before(chat, it)).collect();
        let replays_own_text =
            input["llmProvider"] != "anthropic" && input["previousResponseId"].is_null();
        let (mut messages, mut tools) = (Vec::new(), HashMap::new());
        for (number, task) in earlier.into_iter().map(|number| (number, &self.tasks[number])) {
            let is_own = task.spec.reference == chat.spec.reference;
            let role = input["participants"][&task.spec.reference].as_str();
            match task.output["toolCalls"].as_array().filter(|calls| !calls.is_empty()) {
                Some(calls) if is_own || role.is_some() => {
                    messages.extend(tool_messages(calls, |id| {
                        let ran =
                            tools.entry(id).or_insert_with(|| self.successes_before(chat, id));
                        // Some models use the same id in every turn, so take the first task with
                        // that id after this call.
                        ran.range(number + 1..).next().map(|&tool| &self.tasks[tool])
                    }))
                }
                _ => {
                    let role = role.or((is_own && replays_own_text).then_some("assistant"));
                    let result = task.output.get("result").unwrap_or(&task.output);
                    messages.extend(
                        role.map(|role| json!({ "role": role, "message": as_text(result) })),
                    );
                }
            }
        }
        messages
    }

    /// The tasks under `reference` that had succeeded when the chat's first attempt was scheduled.
    fn successes_before(&self, chat: &Task, reference: &str) -> BTreeSet<TaskNo> {
        let had_succeeded = |&number: &TaskNo| {
            let task = &self.tasks[number];
            task.status.is_successful()
                && task.task_count_at_end.is_some_and(|it| it <= chat.first_attempt)
        };
        self.attempts_under(chat.item, reference).filter(had_succeeded).collect()
    }

    /// Providers' chat APIs keep no conversation, so the run supplies what `previousResponseId` names.
    fn continued_exchanges(&self, chat: &Task) -> Vec<(Json, Value)> {
        let mut exchanges = Vec::new();
        let mut earlier = (0..chat.first_attempt).rev().map(|it| &self.tasks[it]);
        let mut latest = chat;
        while let Some(id) =
            latest.spec.input["previousResponseId"].as_str().filter(|id| !id.is_empty())
        {
            let gave_it =
                |task: &&Task| task.kind() == chat.kind() && task.output["responseId"] == id;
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
}

/// One message with the tool calls that were answered, then a message for each answer. A call is
/// answered by the task whose reference is the call's id.
fn tool_messages<'a>(
    calls: &'a [Value],
    mut task_of: impl FnMut(&'a str) -> Option<&'a Task>,
) -> Vec<Value> {
    let answered = calls.iter().filter_map(|call| {
        let tool = task_of(call["taskReferenceName"].as_str()?)?;
        let answer = overlay(call, &json!({ "output": tool.output }));
        Some((call, json!({ "role": "tool", "toolCalls": [answer] })))
    });
    let (calls, answers): (Vec<&Value>, Vec<Value>) = answered.unzip();
    let asked = (!calls.is_empty()).then(|| json!({ "role": "tool_call", "toolCalls": calls }));
    asked.into_iter().chain(answers).collect()
}
