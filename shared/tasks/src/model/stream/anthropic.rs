//! The events of Anthropic's Messages API.

use convoke_calls::json::{items, object, overlay};
use serde_json::{Value, json};

use super::{Assembler, Assembly, Fields, append, merge};
use crate::model::openai::read_arguments;

pub(super) const ASSEMBLER: Assembler = Assembler { add, finish };
const ARGUMENTS: &str = "partial_json";

fn add(assembly: &mut Assembly, event: &Value) {
    let (index, delta) = (&event["index"], &event["delta"]);
    match event["type"].as_str().unwrap_or_default() {
        "message_start" => merge(&mut assembly.body, &event["message"]),
        "content_block_start" => {
            merge(assembly.item(index), &event["content_block"]);
            assembly.say(&event["content_block"]["text"]);
        }
        "content_block_delta" => {
            let block = assembly.item(index);
            for key in ["text", "thinking", "signature", ARGUMENTS] {
                append(block, key, &delta[key]);
            }
            if let Some(citation) = delta.get("citation") {
                let earlier = block.get("citations").map_or(&[][..], items);
                let all = earlier.iter().chain([citation]).cloned().collect();
                block.insert("citations".into(), all);
            }
            assembly.say(&delta["text"]);
        }
        "message_delta" => {
            // Its counts are totals, and may leave out those of the input.
            let mut usage = Fields::new();
            merge(&mut usage, assembly.body.get("usage").unwrap_or(&Value::Null));
            merge(&mut usage, &event["usage"]);
            merge(&mut assembly.body, &overlay(delta, &json!({ "usage": usage })));
            assembly.is_complete |= !delta["stop_reason"].is_null();
        }
        "message_stop" => assembly.is_complete = true,
        _ => {}
    }
}

fn finish(Assembly { body, items, .. }: Assembly) -> Value {
    let block = |mut block: Fields| {
        let arguments = block.shift_remove(ARGUMENTS).filter(|it| it != "");
        merge(&mut block, &object([("input", arguments.as_ref().map(read_arguments).into())]));
        Value::from(block)
    };
    overlay(&body.into(), &json!({ "content": Vec::from_iter(items.into_values().map(block)) }))
}
