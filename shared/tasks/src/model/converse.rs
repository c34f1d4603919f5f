//! Amazon Bedrock's Converse API.

use convoke_calls::Tokens;
use convoke_calls::model::{
    BEGIN, Completion, Ending, Message, Part, Prompt, Role, Tool, ToolCall, ToolResult, wire_name,
};
use serde_json::{Value, json};

use convoke_calls::json::{items, object};

const WIRE: &str = "converse";
const LONGEST_ID: usize = 64;

pub(super) fn request(prompt: &Prompt) -> Value {
    let system = prompt.instructions().map(|text| json!({ "text": text }));
    let system: Vec<Value> = system.filter(|block| !is_blank(block)).collect();
    let tools: Vec<Value> = prompt.tools.iter().map(tool).collect();
    // Each model has its own greatest `maxTokens`, which is also its default.
    let inference = object([
        ("maxTokens", json!(prompt.max_tokens)),
        ("temperature", json!(prompt.temperature)),
        ("topP", json!(prompt.top_p)),
        ("stopSequences", json!(prompt.stop_words)),
    ]);
    object([
        ("system", (!system.is_empty()).then_some(system).into()),
        ("messages", messages(prompt)),
        ("inferenceConfig", inference),
        ("toolConfig", (!tools.is_empty()).then(|| json!({ "tools": tools })).into()),
    ])
}

/// Roles must alternate, beginning with the user's, so neighbours of one role are joined.
fn messages(prompt: &Prompt) -> Value {
    let mut joined: Vec<(&str, Vec<Value>)> = Vec::new();
    let mut say = |role, mut blocks: Vec<Value>| {
        blocks.retain(|block| !is_blank(block));
        match joined.last_mut() {
            Some((last, earlier)) if *last == role => earlier.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => joined.push((role, blocks)),
        }
    };
    for message in prompt.messages() {
        match message.role {
            Role::System => {}
            Role::User | Role::Tool => say("user", blocks(message, prompt)),
            Role::Assistant => say("assistant", blocks(message, prompt)),
        }
    }
    if joined.first().is_none_or(|(role, _)| *role != "user") {
        joined.insert(0, ("user", vec![json!({ "text": BEGIN })]));
    }
    joined.into_iter().map(|(role, content)| json!({ "role": role, "content": content })).collect()
}

/// The API refuses a blank text block, even one that the model wrote.
fn is_blank(block: &Value) -> bool {
    block["text"].as_str().is_some_and(|text| text.trim().is_empty())
}

fn blocks(message: &Message, prompt: &Prompt) -> Vec<Value> {
    // Blocks for calls and results are refused unless tools are on offer.
    let has_tools = !prompt.tools.is_empty();
    if let Some(native) = message.native(WIRE).and_then(Value::as_array).filter(|_| has_tools) {
        return native.clone();
    }
    let block = |part: &Part| match part {
        Part::Text(text) => Some(json!({ "text": text })),
        Part::ToolCall(it) => has_tools.then(|| call(it)),
        Part::ToolResult(it) if has_tools => Some(result(it, &prompt.model)),
        Part::ToolResult(it) => Some(in_words(it)),
        Part::Native(_) => None,
    };
    message.parts.iter().filter_map(block).collect()
}

fn in_words(result: &ToolResult) -> Value {
    let ToolCall { name, arguments, .. } = &result.call;
    json!({ "text": format!("You called the tool {name} with {arguments}. It gave: {}", result.content()) })
}

/// Bedrock's own ids stay as they are, since they may go back in its own blocks.
fn id(call: &ToolCall) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_.:-".contains(c);
    call.id.chars().take(LONGEST_ID).map(|c| if is_allowed(c) { c } else { '_' }).collect()
}

fn call(call: &ToolCall) -> Value {
    json!({ "toolUse": { "toolUseId": id(call), "name": wire_name(&call.name), "input": call.arguments } })
}

fn result(result: &ToolResult, model: &str) -> Value {
    // Other models refuse the field.
    let takes_status = ["claude", "nova"].iter().any(|family| model.contains(family));
    let result = object([
        ("toolUseId", json!(id(&result.call))),
        ("content", json!([{ "text": result.content() }])),
        ("status", (result.has_failed() && takes_status).then_some("error").into()),
    ]);
    json!({ "toolResult": result })
}

fn tool(tool: &Tool) -> Value {
    let spec = object([
        ("name", json!(wire_name(&tool.name))),
        ("description", json!(tool.description)),
        ("inputSchema", json!({ "json": tool.schema })),
    ]);
    json!({ "toolSpec": spec })
}

pub(super) fn read(body: &Value) -> Option<Completion> {
    let content =
        Some(&body["output"]["message"]["content"]).filter(|content| content.is_array())?;
    let blocks = |kind| items(content).iter().filter_map(move |block| block.get(kind));
    let ending = match body["stopReason"].as_str().unwrap_or_default() {
        "end_turn" | "tool_use" | "stop_sequence" => Ending::Done,
        "max_tokens" | "model_context_window_exceeded" => Ending::CutOff,
        word @ ("guardrail_intervened" | "content_filtered") => Ending::Refused(word.to_owned()),
        other => Ending::Other(other.to_owned()),
    };
    let read_call = |block: &Value| {
        let (id, name) =
            (block["toolUseId"].as_str().unwrap_or_default().to_owned(), block["name"].as_str()?);
        Some(ToolCall { id, name: name.to_owned(), arguments: block["input"].clone() })
    };
    let has_more = blocks("text").count() + blocks("toolUse").count() < items(content).len();
    Some(Completion {
        text: blocks("text").filter_map(Value::as_str).collect(),
        calls: blocks("toolUse").map(read_call).collect::<Option<_>>()?,
        ending,
        reasoning: Some(
            blocks("reasoningContent")
                .filter_map(|it| it["reasoningText"]["text"].as_str())
                .collect(),
        ),
        usage: usage(body),
        native: has_more.then(|| json!({ WIRE: content })).into(),
        ..Completion::default()
    })
}

pub(super) fn usage(body: &Value) -> Option<Tokens> {
    let counts = ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens"];
    super::tokens_with_cache_apart(&body["usage"], counts)
}
