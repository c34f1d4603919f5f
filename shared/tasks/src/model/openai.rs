//! What OpenAI's two wires share.

use convoke_calls::json::{json_or_text, object};
use convoke_calls::model::{Message, Prompt, Role, Tool, wire_name};
use serde_json::{Value, json};

/// The form that the reply is held to.
pub(super) enum Format {
    /// `name`, `schema` and `strict`.
    Schema(Value),
    AnyObject,
}

/// Also gives a message that asks for the form in words, where the format alone does not say it.
pub(super) fn format(prompt: &Prompt) -> (Option<Format>, Option<Message>) {
    let schema = prompt.schema.as_ref().map(|schema| schema.source());
    let wants_object = schema.map_or(prompt.json_output, |schema| schema["type"] == "object");
    let (format, is_enough) = match schema {
        // Many servers hold every token to the format, and could then call no tool.
        _ if !wants_object || !prompt.tools.is_empty() => (None, false),
        // Not strict, since strict mode refuses most schemas. The reply is checked here anyway.
        Some(schema) if prompt.model.family.takes_json_schema => {
            let named = json!({"name": "output", "schema": schema, "strict": false});
            (Some(Format::Schema(named)), true)
        }
        // This mode is refused unless a message contains the word "json".
        _ => (Some(Format::AnyObject), schema.is_none() && prompt.mentions("json")),
    };
    let instruction = prompt.format_instruction().filter(|_| !is_enough);
    (format, instruction.map(|text| Message::of_text(Role::System, text)))
}

pub(super) fn function(tool: &Tool) -> Value {
    object([
        ("name", json!(wire_name(&tool.name))),
        ("description", json!(tool.description)),
        ("parameters", tool.schema.clone()),
    ])
}

pub(super) fn read_arguments(written: &Value) -> Value {
    match written {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => json_or_text(text),
        parsed => parsed.clone(),
    }
}
