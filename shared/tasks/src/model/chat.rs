//! OpenAI's Chat Completions, which many other servers speak too.

use convoke_calls::Tokens;
use convoke_calls::json::{items, object};
use convoke_calls::model::{
    Adapted, Completion, Dialect, Ending, Media, Message, Part, Role, ToolCall, wire_name,
};
use convoke_plan::models::Effort;
use serde_json::{Value, json};

use super::openai::{self, Format};
use super::{ACKNOWLEDGED, Codec, usage};

pub(super) const CODEC: Codec = Codec { path: "chat/completions", request, read, usage };
const WIRE: &str = "openai";
pub(super) const THINK: &str = "<think>";
/// What Gemini documents as the signature for a call that another model made.
const STAND_IN_SIGNATURE: &str = "skip_thought_signature_validator";

fn request(adapted: &Adapted) -> Value {
    let (prompt, family, tuning) =
        (adapted.prompt, adapted.prompt.model.family, &adapted.prompt.tuning);
    let (format, instruction) = openai::format(prompt);
    let format = format.map(|format| match format {
        Format::Schema(named) => json!({"type": "json_schema", "json_schema": named}),
        Format::AnyObject => json!({"type": "json_object"}),
    });
    let is_routed = adapted.dialect == Dialect::OpenRouter;
    let is_openai = family.is_openai && !is_routed;
    let is_newer = is_openai || adapted.dialect == Dialect::OpenAi && !family.needs_max_tokens;
    let effort = match tuning.effort {
        Some(effort) if is_routed => ("reasoning", json!({"effort": effort.as_str()})),
        Some(Effort::Off) if family.needs_reasoning_back => {
            ("thinking", json!({"type": "disabled"}))
        }
        effort => ("reasoning_effort", effort.map(Effort::as_str).into()),
    };
    let tool = |tool| json!({"type": "function", "function": openai::function(tool)});
    let tools: Vec<Value> = prompt.tools.iter().map(tool).collect();
    object([
        ("model", json!(prompt.name)),
        ("messages", messages(adapted, instruction).into()),
        (if is_newer { "max_completion_tokens" } else { "max_tokens" }, json!(tuning.limit())),
        ("temperature", json!(tuning.temperature)),
        ("top_p", json!(tuning.top_p)),
        ("top_k", json!(tuning.top_k)),
        ("frequency_penalty", json!(tuning.frequency_penalty)),
        ("presence_penalty", json!(tuning.presence_penalty)),
        ("stop", json!(prompt.sent_stop_words())),
        effort,
        ("web_search_options", prompt.web_search.then(|| json!({})).into()),
        ("response_format", format.into()),
        ("prompt_cache_key", json!(prompt.cache_key.as_ref().filter(|_| is_openai))),
        ("tools", (!tools.is_empty()).then_some(tools).into()),
    ])
}

fn messages(adapted: &Adapted, instruction: Option<Message>) -> Vec<Value> {
    // Many local models' templates take only one system message.
    let lead = adapted.messages.iter().take_while(|message| message.role == Role::System);
    let system = Vec::from_iter(lead.clone().chain(&instruction).map(Message::text)).join("\n\n");
    let mut all =
        Vec::from_iter((!system.is_empty()).then(|| json!({"role": "system", "content": system})));
    let marks = if adapted.dialect == Dialect::OpenRouter { adapted.cache_marks() } else { vec![] };
    for (index, message) in adapted.messages.iter().enumerate().skip(lead.count()) {
        match message.role {
            Role::System => all.push(json!({"role": "system", "content": message.text()})),
            Role::User => all.push(user(&message.parts, adapted.dialect)),
            Role::Assistant => all.push(assistant(message, adapted)),
            Role::Tool => all.extend(results(message, adapted.dialect)),
        }
        all.last_mut().filter(|_| marks.contains(&index)).into_iter().for_each(mark_for_cache);
    }
    for index in (1..all.len()).rev().filter(|_| adapted.prompt.model.family.needs_reply_to_results)
    {
        if all[index]["role"] == "user" && all[index - 1]["role"] == "tool" {
            all.insert(index, json!({"role": "assistant", "content": ACKNOWLEDGED}));
        }
    }
    all
}

fn mark_for_cache(message: &mut Value) {
    let content = &mut message["content"];
    if content.is_string() {
        *content = json!([{"type": "text", "text": content.take()}]);
    }
    if let Some(last) = content.as_array_mut().and_then(|parts| parts.last_mut()) {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
}

fn user(parts: &[Part], dialect: Dialect) -> Value {
    let part = |part: &Part| match part {
        Part::Text(text) => Some(json!({"type": "text", "text": text})),
        Part::Media(it) => Some(media(it, dialect)),
        Part::ToolCall(_) | Part::ToolResult(_) | Part::Native(_) => None,
    };
    let content = match parts {
        [Part::Text(text)] => json!(text),
        parts => parts.iter().filter_map(part).collect(),
    };
    json!({"role": "user", "content": content})
}

fn media(media: &Media, dialect: Dialect) -> Value {
    let (url, name) = (media.url(), media.pdf_name());
    match (media.is_pdf(), dialect) {
        (false, _) | (true, Dialect::Gemini) => {
            json!({"type": "image_url", "image_url": {"url": url}})
        }
        (true, Dialect::Mistral) => json!({"type": "document_url", "document_url": url}),
        (true, _) => json!({"type": "file", "file": {"filename": name, "file_data": url}}),
    }
}

/// A tool's message holds only text, so its files follow as the user's.
fn results(message: &Message, dialect: Dialect) -> Vec<Value> {
    let mut files = Vec::new();
    for result in message.results().filter(|result| !result.files.is_empty()) {
        let (name, id) = (&result.call.name, &result.call.id);
        files.push(Part::Text(format!("The tool {name} gave these files, for the call {id}:")));
        files.extend(result.files.iter().cloned().map(Part::Media));
    }
    (message.results())
        .map(|it| json!({"role": "tool", "tool_call_id": it.call.id, "content": it.content()}))
        .chain((!files.is_empty()).then(|| user(&files, dialect)))
        .collect()
}

fn assistant(message: &Message, adapted: &Adapted) -> Value {
    let (family, own) = (adapted.prompt.model.family, message.native(WIRE).unwrap_or(&Value::Null));
    let needs_signature = family.needs_signed_calls && adapted.dialect != Dialect::OpenRouter;
    let call = |(index, call): (usize, &ToolCall)| {
        let function =
            json!({"name": wire_name(&call.name), "arguments": call.arguments.to_string()});
        let stand_in = || json!({"google": {"thought_signature": STAND_IN_SIGNATURE}});
        let signature = own["tool_calls"][index].get("extra_content").cloned();
        let signature = signature.or_else(|| (needs_signature && index == 0).then(stand_in));
        object([
            ("id", json!(call.id)),
            ("type", json!("function")),
            ("function", function),
            ("extra_content", signature.into()),
        ])
    };
    let (text, calls) = (message.text(), Vec::from_iter(message.calls().enumerate().map(call)));
    let reasoning = own["reasoning_content"].as_str().or(family.needs_reasoning_back.then_some(""));
    let mut written = object([
        ("role", json!("assistant")),
        ("reasoning_content", reasoning.filter(|_| adapted.dialect != Dialect::Mistral).into()),
        ("reasoning_details", own["reasoning_details"].clone()),
    ]);
    written["content"] = (!text.is_empty() || calls.is_empty()).then_some(text).into();
    if !calls.is_empty() {
        written["tool_calls"] = calls.into();
    }
    written
}

fn read(body: &Value) -> Option<Completion> {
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
        (None, "length" | "max_tokens") => Ending::CutOff,
        (None, "model_length" | "model_context_window_exceeded") => Ending::ContextFull,
        (None, _) => Ending::Other(reason.to_owned()),
    };
    let text = text_of(&message["content"]);
    let (thought, text) = split_thinking(&text);
    let reasoning = message["reasoning_content"].as_str().or(message["reasoning"].as_str());
    // Compatible servers keep a model's reasoning here, and want it back.
    let calls = items(&message["tool_calls"]);
    let is_signed = calls.iter().any(|call| call.get("extra_content").is_some());
    let signature = |call: &Value| object([("extra_content", call["extra_content"].clone())]);
    let kept = object([
        ("reasoning_content", message["reasoning_content"].clone()),
        ("reasoning_details", message["reasoning_details"].clone()),
        ("tool_calls", is_signed.then(|| Value::from_iter(calls.iter().map(signature))).into()),
    ]);
    Some(Completion {
        text: text.to_owned(),
        calls: calls.iter().map(read_call).collect::<Option<_>>()?,
        ending,
        id: body["id"].as_str().map(str::to_owned),
        reasoning: reasoning.or(thought).map(str::to_owned),
        usage: usage(body),
        native: (kept != json!({})).then(|| json!({ WIRE: kept })).into(),
    })
}

pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        parts => items(parts).iter().filter_map(|part| part["text"].as_str()).collect(),
    }
}

/// Local models think before their answer, in the same text. Some templates write the opening tag for them.
pub(super) fn split_thinking(text: &str) -> (Option<&str>, &str) {
    let split = match text.trim_start().strip_prefix(THINK) {
        Some(rest) => Some(rest.split_once("</think>").unwrap_or((rest, ""))),
        None => text.split_once("\n</think>\n").filter(|(before, _)| !before.contains(THINK)),
    };
    split.map_or((None, text), |(thought, answer)| (Some(thought.trim()), answer))
}

fn read_call(call: &Value) -> Option<ToolCall> {
    let (id, function) = (call["id"].as_str().unwrap_or_default().to_owned(), &call["function"]);
    let arguments = openai::read_arguments(&function["arguments"]);
    Some(ToolCall { id, name: function["name"].as_str()?.to_owned(), arguments })
}

fn usage(body: &Value) -> Option<Tokens> {
    usage::with_details(&body["usage"], "prompt_tokens", "completion_tokens")
}
