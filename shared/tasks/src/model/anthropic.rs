//! Anthropic's Messages API.

use convoke_calls::Tokens;
use convoke_calls::json::{items, object};
use convoke_calls::model::{
    Adapted, Completion, Ending, Media, Message, Part, Role, Source, Tool, ToolCall, ToolResult,
    wire_name,
};
use serde_json::{Value, json};

use super::{Codec, claude, usage};

pub(super) const CODEC: Codec = Codec { path: "messages", request, read, usage };
const WIRE: &str = "anthropic";

fn request(adapted: &Adapted) -> Value {
    let (prompt, marks) = (adapted.prompt, adapted.cache_marks());
    let content = |mut blocks: Vec<Value>, is_marked: bool| match &mut blocks[..] {
        [.., last] if is_marked => {
            last["cache_control"] = json!({"type": "ephemeral"});
            blocks.into()
        }
        [only] if only["type"] == "text" && !prompt.is_cached() => only["text"].take(),
        _ => Value::from(blocks),
    };
    // The API joins neighbouring messages of one role into one turn.
    let messages = adapted.messages.iter().enumerate().filter_map(|(index, message)| {
        let role = match message.role {
            Role::System => return None,
            Role::User | Role::Tool => "user",
            Role::Assistant => "assistant",
        };
        Some(json!({"role": role, "content": content(blocks(message), marks.contains(&index))}))
    });
    // The API's own JSON mode takes only closed schemas, so the form is asked for in words.
    let system = Vec::from_iter(prompt.instructions()).join("\n\n");
    let system = (!system.is_empty()).then(|| content(vec![text(&system)], prompt.is_cached()));
    let tools: Vec<Value> = prompt.tools.iter().map(tool).collect();
    let mut request = object([
        ("model", json!(prompt.name)),
        ("system", system.into()),
        ("messages", messages.collect()),
        ("max_tokens", json!(prompt.tuning.limit())),
        ("temperature", json!(prompt.tuning.temperature)),
        ("top_p", json!(prompt.tuning.top_p)),
        ("stop_sequences", json!(prompt.sent_stop_words())),
        ("tools", (!tools.is_empty()).then_some(tools).into()),
    ]);
    if let (Some(request), Value::Object(more)) =
        (request.as_object_mut(), claude::settings(adapted, WIRE))
    {
        request.extend(more);
    }
    request
}

fn blocks(message: &Message) -> Vec<Value> {
    if let Some(own) = message.native(WIRE) {
        return claude::own_blocks(own, message, |block| block["type"] == "tool_use", call);
    }
    let block = |part: &Part| match part {
        Part::Text(it) => Some(text(it)),
        Part::Media(it) => Some(media(it)),
        Part::ToolCall(it) => Some(call(it)),
        Part::ToolResult(it) => Some(result(it)),
        Part::Native(_) => None,
    };
    message.parts.iter().filter_map(block).collect()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn media(media: &Media) -> Value {
    let source = match &media.source {
        Source::Base64(data) => {
            json!({"type": "base64", "media_type": media.media_type, "data": data})
        }
        Source::Link(url) => json!({"type": "url", "url": url}),
    };
    match media.is_pdf() {
        true => json!({"type": "document", "source": source, "title": media.pdf_name()}),
        false => json!({"type": "image", "source": source}),
    }
}

fn call(ToolCall { id, name, arguments }: &ToolCall) -> Value {
    json!({"type": "tool_use", "id": id, "name": wire_name(name), "input": arguments})
}

fn result(result: &ToolResult) -> Value {
    let content = match result.files.is_empty() {
        true => json!(result.content()),
        false => {
            [text(result.content())].into_iter().chain(result.files.iter().map(media)).collect()
        }
    };
    json!({"type": "tool_result", "tool_use_id": result.call.id, "content": content, "is_error": result.has_failed()})
}

fn tool(tool: &Tool) -> Value {
    object([
        ("name", json!(wire_name(&tool.name))),
        ("description", json!(tool.description)),
        ("input_schema", tool.schema.clone()),
    ])
}

fn read(body: &Value) -> Option<Completion> {
    let content = body.get("content").filter(|content| content.is_array())?;
    let blocks = |kind| items(content).iter().filter(move |block| block["type"] == kind);
    let joined = |kind| blocks(kind).filter_map(|block| block[kind].as_str()).collect::<String>();
    let ending = match body["stop_reason"].as_str() {
        Some("end_turn" | "stop_sequence" | "tool_use") | None => Ending::Done,
        Some("max_tokens") => Ending::CutOff,
        Some("model_context_window_exceeded") => Ending::ContextFull,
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

fn usage(body: &Value) -> Option<Tokens> {
    let counts =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"];
    let reasoning =
        usage::count(&body["usage"]["output_tokens_details"]["thinking_tokens"]).unwrap_or(0);
    usage::with_cache_apart(&body["usage"], counts).map(|it| Tokens { reasoning, ..it })
}
