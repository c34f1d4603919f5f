//! The events of Bedrock's ConverseStream.

use convoke_calls::json::{object, overlay};
use serde_json::{Value, json};

use super::{Assembler, Assembly, Fields, append, merge};
use crate::model::openai::read_arguments;

pub(super) const ASSEMBLER: Assembler = Assembler { add, finish };

fn add(assembly: &mut Assembly, event: &Value) {
    if let Some(start) = event.get("contentBlockStart") {
        merge(assembly.item(&start["contentBlockIndex"]), &start["start"]["toolUse"]);
    }
    if let Some(piece) = event.get("contentBlockDelta") {
        let (block, delta) = (assembly.item(&piece["contentBlockIndex"]), &piece["delta"]);
        let reasoning = &delta["reasoningContent"];
        append(block, "text", &delta["text"]);
        append(block, "input", &delta["toolUse"]["input"]);
        append(block, "thought", &reasoning["text"]);
        append(block, "signature", &reasoning["signature"]);
        append(block, "redactedContent", &reasoning["redactedContent"]);
        assembly.say(&delta["text"]);
    }
    merge(&mut assembly.body, &event["messageStop"]);
    merge(&mut assembly.body, &event["metadata"]);
    assembly.is_complete |= event.get("messageStop").is_some();
}

fn finish(Assembly { body, items, .. }: Assembly) -> Value {
    let content = Vec::from_iter(items.into_values().filter_map(block));
    overlay(&body.into(), &json!({ "output": { "message": { "content": content } } }))
}

fn block(fields: Fields) -> Option<Value> {
    let it = Value::from(fields);
    let has = |key: &str| it.get(key).is_some();
    Some(if has("name") {
        let input = read_arguments(&it["input"]);
        json!({ "toolUse": { "toolUseId": it["toolUseId"], "name": it["name"], "input": input } })
    } else if has("redactedContent") {
        json!({ "reasoningContent": { "redactedContent": it["redactedContent"] } })
    } else if has("thought") || has("signature") {
        let text = it["thought"].as_str().unwrap_or_default();
        let thought = object([("text", text.into()), ("signature", it["signature"].clone())]);
        json!({ "reasoningContent": { "reasoningText": thought } })
    } else {
        json!({ "text": it.get("text")? })
    })
}
