//! The events of OpenAI's Responses API, whose last holds the whole reply.

use serde_json::Value;

use super::{Assembler, Assembly, Fields, merge};

pub(super) const ASSEMBLER: Assembler = Assembler { add, finish };

fn add(assembly: &mut Assembly, event: &Value) {
    let index = &event["output_index"];
    match event["type"].as_str().unwrap_or_default() {
        "response.output_item.added" => merge(assembly.item(index), &event["item"]),
        // Whether a comment is part of the answer is known only at the end.
        "response.output_text.delta" if !is_comment(assembly.item(index)) => {
            assembly.say(&event["delta"])
        }
        "response.completed" | "response.incomplete" | "response.failed" => {
            merge(&mut assembly.body, &event["response"]);
            assembly.is_complete = true;
        }
        _ => {}
    }
}

fn is_comment(item: &Fields) -> bool {
    item.get("phase").is_some_and(|phase| phase == "commentary")
}

fn finish(assembly: Assembly) -> Value {
    assembly.body.into()
}
