//! The message and the output of a flow's `a2a` step.

use convoke_a2a::{Message, Part, Role};
use serde_json::{Value, json};

use super::Action;
use super::tool::{is_question, parts};
use crate::json::one_or_many;
use crate::{Failure, Input, bad_input};

impl Action {
    pub fn send_step(input: Input, message_id: &str) -> Result<Self, Failure> {
        let mut parts = Vec::from_iter(input.text("text").map(Part::text));
        parts.extend(input.object("data")?.cloned().map(Part::data));
        if let files @ [_, ..] = one_or_many(&input.0["files"]) {
            let wanted = "a list of {raw or url, mediaType, filename}, with `raw` in Base64";
            parts.extend(Part::read_list(&files.into()).map_err(|_| bad_input("files", wanted))?);
        }
        if parts.is_empty() {
            let why = "there is nothing to send: check what `text`, `data` and `files` refer to";
            return Err(Failure::terminal(why));
        }
        let (task_id, context_id) = (input.text("taskId"), input.text("contextId"));
        let message = Box::new(Message {
            task_id,
            context_id,
            ..Message::new(message_id, Role::User, parts)
        });
        Ok(Self::Send { message, wants_push: input.flag("pushNotification")? })
    }
}

/// A task's output, as an `a2a` step gives it.
pub fn step_output(output: Value) -> Value {
    let data = output.get("data").or_else(|| parts(&output).find_map(|part| part.get("data")));
    // An answer that is only a message has its files there.
    let in_message = || match output["agentMessage"]["parts"].as_array() {
        Some(parts) if parts.iter().any(|it| it["text"].is_null()) => json!([{ "parts": parts }]),
        _ => json!([]),
    };
    let artifacts = output.get("artifacts").filter(|it| it.get(0).is_some());
    json!({
        "content": question(&output).map_or_else(|| output["text"].clone(), Value::from),
        "data": data,
        "artifacts": artifacts.cloned().unwrap_or_else(in_message),
        "state": output["state"],
        "task_id": output["taskId"],
        "context_id": output["contextId"],
    })
}

/// What the agent asks, from the output of a task or of a step.
pub fn question(output: &Value) -> Option<&str> {
    let asked = one_or_many(&output["agentMessage"]["parts"]).iter().map(|part| &part["text"]);
    let mut said = asked.chain([&output["text"], &output["content"]]);
    is_question(output).then(|| said.find_map(Value::as_str).unwrap_or_default())
}

/// The id of the remote task, from the same.
pub fn remote_task(output: &Value) -> Option<&str> {
    output["taskId"].as_str().or(output["task_id"].as_str())
}
