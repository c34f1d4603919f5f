//! A message as a run's input, or as the output of the task that asked for it.

use convoke_a2a::{Code, Content, Dialect, Error, Message, Part};
use serde_json::{Map, Value, json};

use crate::definitions::Agent;

/// Keys with this prefix come from the server, never from a caller's data.
const RESERVED: &str = "_a2a_";

pub(super) fn input(agent: &Agent, message: &Message) -> Result<Map<String, Value>, Error> {
    let (mut input, mut other_data, mut files) = (Map::new(), Vec::new(), Vec::new());
    for (index, part) in message.parts.iter().enumerate() {
        check_media_type(agent, index, part)?;
        match &part.content {
            Content::Text(_) => {}
            Content::Data(Value::Object(data)) => input.extend(data.clone()),
            Content::Data(data) => other_data.push(data.clone()),
            Content::Raw(_) | Content::Url(_) => files.push(part.to_json(Dialect::V1)),
        }
    }
    input.retain(|key, _| !key.starts_with(RESERVED));
    let text = message.text();
    // A prompt that quotes the text beside a lone file must not read "null".
    let words = text.as_deref().or((!files.is_empty()).then_some(""));
    if let Some(text) = words.filter(|_| agent.plan.is_flow) {
        for key in ["message", "query"] {
            input.entry(key).or_insert_with(|| text.into());
        }
    }
    if agent.plan.is_flow && !files.is_empty() {
        input.entry("files").or_insert_with(|| files.clone().into());
    }
    let always = [
        ("text", json!(text)),
        ("message_id", json!(message.id)),
        ("context_id", json!(message.context_id)),
    ];
    let if_sent = [
        ("files", files.into()),
        ("data", other_data.into()),
        ("reference_task_ids", json!(message.reference_task_ids)),
        ("metadata", json!(message.metadata)),
    ];
    let if_sent = if_sent.into_iter().filter(|(_, it)| !it.is_null() && *it != json!([]));
    input.extend(
        always.into_iter().chain(if_sent).map(|(key, it)| (format!("{RESERVED}{key}"), it)),
    );
    Ok(input)
}

fn check_media_type(agent: &Agent, index: usize, part: &Part) -> Result<(), Error> {
    let usual = match part.content {
        Content::Text(_) => "text/plain",
        Content::Data(_) => "application/json",
        Content::Raw(_) | Content::Url(_) => "application/octet-stream",
    };
    let media_type = part.media_type.as_deref().filter(|it| !it.is_empty()).unwrap_or(usual);
    if agent.takes(media_type) {
        return Ok(());
    }
    let modes = agent.input_modes.as_deref().unwrap_or_default().join(", ");
    let why = format!("`parts[{index}]` is {media_type}, and this agent takes only {modes}");
    Err(Error::new(Code::CONTENT_TYPE_NOT_SUPPORTED, why))
}
