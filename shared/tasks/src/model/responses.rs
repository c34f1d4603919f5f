//! OpenAI's Responses API. Nothing is stored there, so every request has the whole conversation.

use convoke_calls::Tokens;
use convoke_calls::json::{items, object, overlay};
use convoke_calls::model::{
    Adapted, Completion, Dialect, Ending, Media, Message, Part, Role, Source, ToolCall, ToolResult,
    wire_name,
};
use convoke_plan::models::Thinking;
use serde_json::{Value, json};

use super::openai::{self, Format};
use super::{Codec, usage};

pub(super) const CODEC: Codec = Codec { path: "responses", request, read, usage };
const WIRE: &str = "responses";
/// The API refuses a lower limit.
const LEAST_OUTPUT: u64 = 16;

fn request(adapted: &Adapted) -> Value {
    let (prompt, family, tuning) =
        (adapted.prompt, adapted.prompt.model.family, &adapted.prompt.tuning);
    let (format, instruction) = openai::format(prompt);
    let format = format.map(|format| match format {
        Format::Schema(named) => overlay(&json!({"type": "json_schema"}), &named),
        Format::AnyObject => json!({"type": "json_object"}),
    });
    // Here a function is strict unless it says otherwise.
    let tool =
        |tool| overlay(&json!({"type": "function", "strict": false}), &openai::function(tool));
    let search = prompt.web_search.then(|| json!({"type": "web_search"}));
    let tools: Vec<Value> = prompt.tools.iter().map(tool).chain(search).collect();
    let is_openai = family.is_openai || adapted.dialect == Dialect::OpenAi;
    let has_reasoning = family.is_openai && family.thinking == Thinking::ByEffort;
    object([
        ("model", json!(prompt.name)),
        // The newest models put `instructions` outside the cached prefix, so these are messages too.
        ("input", instruction.iter().chain(&adapted.messages).flat_map(input).collect()),
        ("max_output_tokens", json!(tuning.limit().max(LEAST_OUTPUT))),
        ("temperature", json!(tuning.temperature)),
        ("top_p", json!(tuning.top_p)),
        ("reasoning", tuning.effort.map(|effort| json!({"effort": effort.as_str()})).into()),
        ("text", format.map(|format| json!({"format": format})).into()),
        ("tools", (!tools.is_empty()).then_some(tools).into()),
        ("store", json!(false)),
        ("include", has_reasoning.then(|| json!(["reasoning.encrypted_content"])).into()),
        ("prompt_cache_key", json!(prompt.cache_key.as_ref().filter(|_| is_openai))),
    ])
}

fn input(message: &Message) -> Vec<Value> {
    let said =
        |role: &str, content: Value| json!({"type": "message", "role": role, "content": content});
    match (message.role, &message.parts[..]) {
        (Role::System, _) => vec![said("system", message.text().into())],
        (Role::User, [Part::Text(text)]) => vec![said("user", json!(text))],
        (Role::User, parts) => vec![said("user", parts.iter().filter_map(part).collect())],
        (Role::Tool, _) => message.results().map(result).collect(),
        (Role::Assistant, _) => match message.native(WIRE) {
            Some(own) => own_items(own, message),
            None => {
                let text = Some(message.text()).filter(|text| !text.is_empty());
                let text = text.map(|text| said("assistant", text.into()));
                text.into_iter().chain(message.calls().map(call)).collect()
            }
        },
    }
}

/// A reasoning item must be followed by the very item that followed it, so each keeps its `id`.
fn own_items(own: &Value, message: &Message) -> Vec<Value> {
    let mut calls = message.calls();
    let item = |item: &Value| match item["type"].as_str() {
        Some("function_call") => calls.next().map(|it| overlay(item, &call(it))),
        _ => Some(item.clone()),
    };
    items(own).iter().filter_map(item).collect()
}

fn part(part: &Part) -> Option<Value> {
    match part {
        Part::Text(it) => Some(text(it)),
        Part::Media(it) => Some(media(it)),
        Part::ToolCall(_) | Part::ToolResult(_) | Part::Native(_) => None,
    }
}

fn text(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn media(media: &Media) -> Value {
    match (media.is_pdf(), &media.source) {
        (false, _) => json!({"type": "input_image", "image_url": media.url(), "detail": "auto"}),
        (true, Source::Link(url)) => json!({"type": "input_file", "file_url": url}),
        (true, Source::Base64(_)) => {
            json!({"type": "input_file", "filename": media.pdf_name(), "file_data": media.url()})
        }
    }
}

fn call(ToolCall { id, name, arguments }: &ToolCall) -> Value {
    json!({"type": "function_call", "call_id": id, "name": wire_name(name), "arguments": arguments.to_string()})
}

fn result(result: &ToolResult) -> Value {
    let output = match result.files.is_empty() {
        true => json!(result.content()),
        false => {
            [text(result.content())].into_iter().chain(result.files.iter().map(media)).collect()
        }
    };
    json!({"type": "function_call_output", "call_id": result.call.id, "output": output})
}

fn read(body: &Value) -> Option<Completion> {
    let output = body.get("output").filter(|output| output.is_array())?;
    let of_type = |kind| items(output).iter().filter(move |item| item["type"] == kind);
    // A model may comment on its work before it answers.
    let has_final = of_type("message").any(|it| it["phase"] == "final_answer");
    let messages = of_type("message").filter(|it| !has_final || it["phase"] != "commentary");
    let parts = messages.flat_map(|message| items(&message["content"]));
    let refusal = parts.clone().find_map(|part| part["refusal"].as_str());
    let reason = body["incomplete_details"]["reason"].as_str().or(body["status"].as_str());
    let ending = match (refusal, reason.unwrap_or("completed")) {
        (Some(why), _) => Ending::Refused(why.to_owned()),
        (None, "content_filter") => Ending::Refused("a content filter stopped it".into()),
        (None, "completed") => Ending::Done,
        (None, "max_output_tokens") => Ending::CutOff,
        (None, other) => Ending::Other(other.to_owned()),
    };
    let read_call = |item: &Value| {
        let id = item["call_id"].as_str().unwrap_or_default().to_owned();
        let arguments = openai::read_arguments(&item["arguments"]);
        Some(ToolCall { id, name: item["name"].as_str()?.to_owned(), arguments })
    };
    let thoughts = of_type("reasoning")
        .flat_map(|it| items(&it["summary"]).iter().chain(items(&it["content"])));
    // Reasoning that is not sealed in its item could only be looked up, and is not stored.
    let can_go_back = of_type("reasoning").all(|it| it["encrypted_content"].is_string());
    let has_more =
        items(output).iter().any(|it| it["type"] == "reasoning" || it["phase"].is_string());
    Some(Completion {
        text: parts.filter_map(|part| part["text"].as_str()).collect(),
        calls: of_type("function_call").map(read_call).collect::<Option<_>>()?,
        ending,
        id: body["id"].as_str().map(str::to_owned),
        reasoning: Some(thoughts.filter_map(|part| part["text"].as_str()).collect()),
        usage: usage(body),
        native: (has_more && can_go_back).then(|| json!({ WIRE: output })).into(),
    })
}

fn usage(body: &Value) -> Option<Tokens> {
    usage::with_details(&body["usage"], "input_tokens", "output_tokens")
}
