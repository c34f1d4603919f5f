//! Amazon Bedrock's Converse API.

use convoke_calls::Tokens;
use convoke_calls::json::{items, object};
use convoke_calls::model::{
    Adapted, BEGIN, Completion, Ending, Media, Message, Part, Prompt, Role, Source, Tool, ToolCall,
    ToolResult, wire_name,
};
use convoke_plan::models::{Effort, Thinking};
use serde_json::{Value, json};

use super::claude::{self, is_blank};
use super::{ACKNOWLEDGED, Codec, usage};

pub(super) const CODEC: Codec = Codec { path: "model/MODEL/converse", request, read, usage };
const WIRE: &str = "converse";

fn request(adapted: &Adapted) -> Value {
    let prompt = adapted.prompt;
    let system = prompt.instructions().map(|text| json!({ "text": text }));
    let mut system: Vec<Value> = system.filter(|block| !is_blank(block)).collect();
    system.extend((prompt.is_cached() && !system.is_empty()).then(cache_point));
    let tools: Vec<Value> = prompt.tools.iter().map(tool).collect();
    // An unknown model is sent no limit, since a guess may be more than it takes.
    let inference = object([
        ("maxTokens", json!(prompt.tuning.max_tokens)),
        ("temperature", json!(prompt.tuning.temperature)),
        ("topP", json!(prompt.tuning.top_p)),
        ("stopSequences", json!(prompt.sent_stop_words())),
    ]);
    let own = own_fields(adapted);
    object([
        ("system", (!system.is_empty()).then_some(system).into()),
        ("messages", messages(adapted)),
        ("inferenceConfig", inference),
        ("additionalModelRequestFields", (own != json!({})).then_some(own).into()),
        ("toolConfig", (!tools.is_empty()).then(|| json!({ "tools": tools })).into()),
    ])
}

/// What Bedrock passes on to the model's maker.
fn own_fields(adapted: &Adapted) -> Value {
    let family = adapted.prompt.model.family;
    let effort = adapted.prompt.tuning.effort.map(|effort| effort.as_str());
    match family.thinking {
        Thinking::ByEffort if family.is_openai => {
            object([("reasoning", effort.map(|effort| json!({ "effort": effort })).into())])
        }
        Thinking::ByEffort | Thinking::Unknown => object([("reasoning_effort", effort.into())]),
        // Another maker's own fields are not Claude's.
        Thinking::Adaptive if !family.needs_cache_marks => {
            object([("reasoning_effort", effort.filter(|it| *it != Effort::Off.as_str()).into())])
        }
        Thinking::Adaptive | Thinking::ByBudget | Thinking::Fixed => {
            claude::settings(adapted, WIRE)
        }
    }
}

fn cache_point() -> Value {
    json!({ "cachePoint": { "type": "default" } })
}

/// Roles must alternate, beginning with the user's, so neighbours of one role are joined.
fn messages(adapted: &Adapted) -> Value {
    let mut writer = Writer { prompt: adapted.prompt, documents: 0 };
    let (marks, mut joined) = (adapted.cache_marks(), Vec::<(&str, Vec<Value>)>::new());
    let may_share = adapted.prompt.model.family.takes_rich_results;
    let is_alone = |block: &Value| !may_share && block.get("toolResult").is_some();
    for (index, message) in adapted.messages.iter().enumerate() {
        let role = match message.role {
            Role::System => continue,
            Role::User | Role::Tool => "user",
            Role::Assistant => "assistant",
        };
        let mut blocks = writer.blocks(message);
        blocks.retain(|block| !is_blank(block));
        // A document must have text beside it, and a cache point may not follow one.
        if blocks.last().is_some_and(|block| block.get("document").is_some()) {
            blocks.push(json!({ "text": "The document is above." }));
        }
        blocks.extend((marks.contains(&index) && !blocks.is_empty()).then(cache_point));
        for block in blocks {
            match joined.last_mut() {
                Some((last, _)) if *last != role => joined.push((role, vec![block])),
                Some((_, earlier)) if is_alone(&earlier[0]) && !is_alone(&block) => {
                    let reply = vec![json!({ "text": ACKNOWLEDGED })];
                    joined.extend([("assistant", reply), (role, vec![block])]);
                }
                Some((_, earlier)) => earlier.push(block),
                None => joined.push((role, vec![block])),
            }
        }
    }
    if joined.first().is_none_or(|(role, _)| *role != "user") {
        joined.insert(0, ("user", vec![json!({ "text": BEGIN })]));
    }
    joined.into_iter().map(|(role, content)| json!({ "role": role, "content": content })).collect()
}

struct Writer<'a> {
    prompt: &'a Prompt,
    /// How many have been written, since each needs a name of its own.
    documents: usize,
}

impl Writer<'_> {
    fn blocks(&mut self, message: &Message) -> Vec<Value> {
        // Blocks for calls and results are refused unless tools are on offer.
        let has_tools = !self.prompt.tools.is_empty();
        if let Some(own) = message.native(WIRE).filter(|_| has_tools) {
            return claude::own_blocks(own, message, |block| block.get("toolUse").is_some(), call);
        }
        let family = self.prompt.model.family;
        let is_rich = has_tools && family.takes_rich_results;
        let is_inside =
            |file: &&Media| is_rich && (family.takes_documents_in_results || !file.is_pdf());
        let block = |part: &Part| match part {
            Part::Text(text) => Some(json!({ "text": text })),
            Part::Media(it) => self.media(it),
            Part::ToolCall(it) => has_tools.then(|| call(it)),
            Part::ToolResult(it) if has_tools => {
                Some(self.result(it, it.files.iter().filter(is_inside), is_rich))
            }
            Part::ToolResult(it) => Some(in_words(it)),
            Part::Native(_) => None,
        };
        let mut blocks: Vec<Value> = message.parts.iter().filter_map(block).collect();
        let files = message.results().flat_map(|result| &result.files).filter(|it| !is_inside(it));
        blocks.extend(files.filter_map(|file| self.media(file)));
        blocks
    }

    /// A link has already been refused.
    fn media(&mut self, media: &Media) -> Option<Value> {
        let Source::Base64(bytes) = &media.source else { return None };
        let (format, source) = (media.media_type.rsplit('/').next(), json!({ "bytes": bytes }));
        if !media.is_pdf() {
            return Some(json!({ "image": { "format": format, "source": source } }));
        }
        self.documents += 1;
        let name =
            format!("{:.60} ({})", wire_name(media.pdf_name()).replace('_', "-"), self.documents);
        Some(json!({ "document": { "format": format, "name": name, "source": source } }))
    }

    fn result<'m>(
        &mut self,
        result: &ToolResult,
        files: impl Iterator<Item = &'m Media>,
        is_rich: bool,
    ) -> Value {
        let files = files.filter_map(|file| self.media(file));
        let result = object([
            ("toolUseId", json!(result.call.id)),
            ("content", [json!({ "text": result.content() })].into_iter().chain(files).collect()),
            ("status", (result.has_failed() && is_rich).then_some("error").into()),
        ]);
        json!({ "toolResult": result })
    }
}

fn in_words(result: &ToolResult) -> Value {
    let ToolCall { name, arguments, .. } = &result.call;
    json!({ "text": format!("You called the tool {name} with {arguments}. It gave: {}", result.content()) })
}

fn call(call: &ToolCall) -> Value {
    json!({ "toolUse": { "toolUseId": call.id, "name": wire_name(&call.name), "input": call.arguments } })
}

fn tool(tool: &Tool) -> Value {
    let spec = object([
        ("name", json!(wire_name(&tool.name))),
        ("description", json!(tool.description)),
        ("inputSchema", json!({ "json": tool.schema })),
    ]);
    json!({ "toolSpec": spec })
}

fn read(body: &Value) -> Option<Completion> {
    let content =
        Some(&body["output"]["message"]["content"]).filter(|content| content.is_array())?;
    let blocks = |kind| items(content).iter().filter_map(move |block| block.get(kind));
    let ending = match body["stopReason"].as_str().unwrap_or_default() {
        "end_turn" | "tool_use" | "stop_sequence" => Ending::Done,
        "max_tokens" => Ending::CutOff,
        "model_context_window_exceeded" => Ending::ContextFull,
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

fn usage(body: &Value) -> Option<Tokens> {
    let counts = ["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens", "outputTokens"];
    usage::with_cache_apart(&body["usage"], counts)
}
