//! OpenAI's Chat Completions, which many other servers speak too.

use convoke_calls::Tokens;
use convoke_calls::model::{Completion, Ending, Message, Prompt, Role, Tool, ToolCall, wire_name};
use serde_json::{Value, json};

use convoke_calls::json::{items, json_or_text, object, overlay};

use super::count;

const WIRE: &str = "openai";

pub(super) fn request(prompt: &Prompt, limit_field: &str) -> Value {
    let (format, is_format_enough) = match prompt.schema.as_ref().map(|schema| schema.source()) {
        // Not strict, since strict mode refuses most schemas. The reply is checked here anyway.
        Some(schema) if schema["type"] == "object" => {
            let named = json!({"name": "output", "schema": schema, "strict": false});
            (json!({"type": "json_schema", "json_schema": named}), true)
        }
        // This mode is refused unless a message contains the word "json".
        None if prompt.json_output => (json!({"type": "json_object"}), prompt.mentions("json")),
        Some(_) | None => (Value::Null, false),
    };
    let instruction = prompt.format_instruction().filter(|_| !is_format_enough);
    let instruction = instruction.map(|text| Message::of_text(Role::System, text));
    let tools: Vec<Value> = prompt.tools.iter().map(tool).collect();
    object([
        ("model", json!(prompt.model)),
        ("messages", instruction.iter().chain(prompt.messages()).flat_map(messages).collect()),
        (limit_field, json!(prompt.limit())),
        ("temperature", json!(prompt.temperature)),
        ("top_p", json!(prompt.top_p)),
        ("frequency_penalty", json!(prompt.frequency_penalty)),
        ("presence_penalty", json!(prompt.presence_penalty)),
        ("stop", json!(prompt.stop_words)),
        ("reasoning_effort", json!(prompt.reasoning_effort)),
        ("web_search_options", prompt.web_search.then(|| json!({})).into()),
        ("response_format", format),
        ("tools", (!tools.is_empty()).then_some(tools).into()),
    ])
}

fn messages(message: &Message) -> Vec<Value> {
    let (text, calls) = (message.text(), message.calls().map(call).collect::<Vec<_>>());
    let plain = |role: &str| vec![json!({"role": role, "content": text})];
    match message.role {
        Role::System => plain("system"),
        Role::User => plain("user"),
        Role::Assistant if calls.is_empty() => plain("assistant"),
        Role::Assistant => {
            let content = (!text.is_empty()).then_some(&text);
            let asked = json!({"role": "assistant", "content": content, "tool_calls": calls});
            vec![overlay(&asked, message.native(WIRE).unwrap_or(&Value::Null))]
        }
        Role::Tool => (message.results())
            .map(|it| json!({"role": "tool", "tool_call_id": it.call.id, "content": it.content()}))
            .collect(),
    }
}

fn call(call: &ToolCall) -> Value {
    let function = json!({"name": wire_name(&call.name), "arguments": call.arguments.to_string()});
    json!({"id": call.id, "type": "function", "function": function})
}

fn tool(tool: &Tool) -> Value {
    let function = object([
        ("name", json!(wire_name(&tool.name))),
        ("description", json!(tool.description)),
        ("parameters", tool.schema.clone()),
    ]);
    json!({"type": "function", "function": function})
}

pub(super) fn read(body: &Value) -> Option<Completion> {
    let choice = &body["choices"][0];
    let message = choice.get("message").filter(|message| message.is_object())?;
    let refusal = message["refusal"].as_str().filter(|refusal| !refusal.is_empty());
    // Compatible servers pass on the finish reasons of the providers behind them.
    let reason = choice["finish_reason"].as_str().unwrap_or_default();
    let ending = match (refusal, reason.to_lowercase().as_str()) {
        (Some(why), _) => Ending::Refused(why.to_owned()),
        (None, "content_filter") => Ending::Refused("a content filter stopped it".into()),
        (
            None,
            "stop" | "eos" | "end_turn" | "stop_sequence" | "tool_calls" | "function_call" | "",
        ) => Ending::Done,
        (None, "length" | "model_length" | "max_tokens") => Ending::CutOff,
        (None, _) => Ending::Other(reason.to_owned()),
    };
    let text = match &message["content"] {
        Value::String(text) => text.clone(),
        parts => items(parts).iter().filter_map(|part| part["text"].as_str()).collect(),
    };
    // Compatible servers keep a model's reasoning here, and want it back with the tools' results.
    let is_signed =
        items(&message["tool_calls"]).iter().any(|call| call.get("extra_content").is_some());
    let kept = object([
        ("reasoning_content", message["reasoning_content"].clone()),
        ("reasoning_details", message["reasoning_details"].clone()),
        ("tool_calls", is_signed.then(|| message["tool_calls"].clone()).into()),
    ]);
    Some(Completion {
        text,
        calls: items(&message["tool_calls"]).iter().map(read_call).collect::<Option<_>>()?,
        ending,
        id: body["id"].as_str().map(str::to_owned),
        reasoning: message["reasoning_content"].as_str().map(str::to_owned),
        usage: usage(body),
        native: (kept != json!({})).then(|| json!({ WIRE: kept })).into(),
    })
}

fn read_call(call: &Value) -> Option<ToolCall> {
    let arguments = match &call["function"]["arguments"] {
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => json_or_text(text),
        parsed => parsed.clone(),
    };
    let name = call["function"]["name"].as_str()?.to_owned();
    Some(ToolCall { id: call["id"].as_str().unwrap_or_default().to_owned(), name, arguments })
}

pub(super) fn usage(body: &Value) -> Option<Tokens> {
    let (usage, details) = (&body["usage"], &body["usage"]["prompt_tokens_details"]);
    count(&usage["prompt_tokens"]).map(|input| Tokens {
        input,
        cached: count(&details["cached_tokens"]).unwrap_or(0),
        cache_write: count(&details["cache_write_tokens"]).unwrap_or(0),
        output: count(&usage["completion_tokens"]).unwrap_or(0),
        reasoning: count(&usage["completion_tokens_details"]["reasoning_tokens"]).unwrap_or(0),
    })
}
