//! Anthropic's Messages API.

use convoke_calls::Tokens;
use convoke_calls::model::{
    Completion, Ending, Message, Part, Prompt, Role, Tool, ToolCall, wire_name,
};
use serde_json::{Value, json};

use convoke_calls::json::{items, object};

const WIRE: &str = "anthropic";

pub(super) fn request(prompt: &Prompt) -> Value {
    // The API's own JSON mode takes only closed schemas, so the form is asked for in words.
    let system: Vec<String> = prompt.instructions().collect();
    let thinking = |budget| json!({"type": "enabled", "budget_tokens": budget});
    let tools: Vec<Value> = prompt.tools.iter().map(tool).collect();
    object([
        ("model", json!(prompt.model)),
        ("system", (!system.is_empty()).then(|| system.join("\n\n")).into()),
        ("messages", prompt.messages().iter().filter_map(message).collect()),
        ("max_tokens", json!(prompt.limit())),
        ("temperature", json!(prompt.temperature)),
        ("top_p", json!(prompt.top_p)),
        ("top_k", json!(prompt.top_k)),
        ("stop_sequences", json!(prompt.stop_words)),
        ("thinking", prompt.thinking_tokens.map(thinking).into()),
        ("tools", (!tools.is_empty()).then_some(tools).into()),
    ])
}

/// The API joins neighbouring messages of one role into one turn.
fn message(message: &Message) -> Option<Value> {
    let role = match message.role {
        Role::System => return None,
        Role::User | Role::Tool => "user",
        Role::Assistant => "assistant",
    };
    let content = match (message.native(WIRE), &message.parts[..]) {
        (Some(blocks), _) => blocks.clone(),
        (None, [Part::Text(text)]) => json!(text),
        (None, parts) => parts.iter().filter_map(block).collect(),
    };
    Some(json!({"role": role, "content": content}))
}

fn block(part: &Part) -> Option<Value> {
    Some(match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::ToolCall(ToolCall { id, name, arguments }) => {
            json!({"type": "tool_use", "id": wire_name(id), "name": wire_name(name), "input": arguments})
        }
        Part::ToolResult(result) => json!({
            "type": "tool_result",
            "tool_use_id": wire_name(&result.call.id),
            "content": result.content(),
            "is_error": result.has_failed(),
        }),
        Part::Native(_) => return None,
    })
}

fn tool(tool: &Tool) -> Value {
    object([
        ("name", json!(wire_name(&tool.name))),
        ("description", json!(tool.description)),
        ("input_schema", tool.schema.clone()),
    ])
}

pub(super) fn read(body: &Value) -> Option<Completion> {
    let content = body.get("content").filter(|content| content.is_array())?;
    let blocks = |kind| items(content).iter().filter(move |block| block["type"] == kind);
    let joined = |kind| blocks(kind).filter_map(|block| block[kind].as_str()).collect::<String>();
    let ending = match body["stop_reason"].as_str() {
        Some("end_turn" | "stop_sequence" | "tool_use") | None => Ending::Done,
        Some("max_tokens" | "model_context_window_exceeded") => Ending::CutOff,
        Some("pause_turn") => Ending::Paused,
        Some("refusal") => {
            let why = body["stop_details"]["explanation"].as_str();
            Ending::Refused(why.unwrap_or("it gave no reason").to_owned())
        }
        Some(other) => Ending::Other(other.to_owned()),
    };
    let read_call = |block: &Value| {
        let (id, name) =
            (block["id"].as_str().unwrap_or_default().to_owned(), block["name"].as_str()?);
        Some(ToolCall { id, name: name.to_owned(), arguments: block["input"].clone() })
    };
    let has_more = blocks("text").count() + blocks("tool_use").count() < items(content).len();
    Some(Completion {
        text: joined("text"),
        calls: blocks("tool_use").map(read_call).collect::<Option<_>>()?,
        ending,
        id: body["id"].as_str().map(str::to_owned),
        reasoning: Some(joined("thinking")),
        usage: usage(body),
        native: has_more.then(|| json!({ WIRE: content })).into(),
    })
}

pub(super) fn usage(body: &Value) -> Option<Tokens> {
    let counts =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
    let reasoning = body["usage"]["output_tokens_details"]["thinking_tokens"].as_u64().unwrap_or(0);
    super::tokens_with_cache_apart(&body["usage"], counts).map(|it| Tokens { reasoning, ..it })
}
