//! The events of OpenAI's Responses API, whose last holds the whole reply.

use serde_json::Value;

use super::{Assembler, Assembly, merge};

pub(super) const ASSEMBLER: Assembler = Assembler { add, finish };

fn add(assembly: &mut Assembly, event: &Value) {
    let index = &event["output_index"];
    match event["type"].as_str().unwrap_or_default() {
        "response.output_item.added" => merge(assembly.item(index), &event["item"]),
        "response.output_text.delta" => {
            // Whether a comment is part of the answer is known only at the end.
            if assembly.item(index).get("phase").is_none_or(|phase| phase != "commentary") {
                assembly.say(&event["delta"]);
            }
        }
        "response.completed" | "response.incomplete" | "response.failed" => {
            merge(&mut assembly.body, &event["response"]);
            assembly.is_complete = true;
        }
        _ => {}
    }
}

fn finish(assembly: Assembly) -> Value {
    assembly.body.into()
}
