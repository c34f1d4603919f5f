//! What Claude is sent alike on Anthropic's wire and on Bedrock's.

use convoke_calls::json::{items, object};
use convoke_calls::model::{Adapted, Message, Role, ToolCall};
use convoke_plan::models::{Effort, Thinking};
use serde_json::{Value, json};

/// `thinking`, `output_config` and `top_k`. `wire` is the key of the messages' own content.
pub(super) fn settings(Adapted { prompt, messages, .. }: &Adapted, wire: &str) -> Value {
    let (tuning, style) = (&prompt.tuning, prompt.model.family.thinking);
    let thinking = match (style, tuning.effort, tuning.thinking_tokens) {
        (Thinking::ByBudget, _, Some(budget)) if began_with_thinking(messages, wire) => {
            json!({ "type": "enabled", "budget_tokens": budget })
        }
        (Thinking::ByBudget, ..) | (_, None, _) => Value::Null,
        (_, Some(Effort::Off), _) => json!({ "type": "disabled" }),
        (Thinking::Adaptive, ..) => json!({ "type": "adaptive" }),
        (Thinking::Unknown | Thinking::Fixed | Thinking::ByEffort, ..) => Value::Null,
    };
    let effort = tuning.effort.filter(|it| *it != Effort::Off && style != Thinking::ByBudget);
    object([
        ("thinking", thinking),
        ("output_config", effort.map(|effort| json!({ "effort": effort.as_str() })).into()),
        ("top_k", json!(tuning.top_k)),
    ])
}

/// A budget for thinking is refused in a loop of tool calls that began with none, as after a fallback.
fn began_with_thinking(messages: &[Message], wire: &str) -> bool {
    let since_user = messages.rsplit(|message| message.role == Role::User).next();
    let first = since_user.into_iter().flatten().find(|it| it.role == Role::Assistant);
    first.is_none_or(|first| first.native(wire).is_some())
}

/// A reply's own blocks, with each call written again: its id may have changed, or its arguments.
pub(super) fn own_blocks(
    blocks: &Value,
    message: &Message,
    is_call: impl Fn(&Value) -> bool,
    write: impl Fn(&ToolCall) -> Value,
) -> Vec<Value> {
    let mut calls = message.calls();
    let block = |it: &Value| if is_call(it) { calls.next().map(&write) } else { Some(it.clone()) };
    // A blank text block is refused, even one that the model wrote.
    items(blocks).iter().filter_map(block).filter(|block| !is_blank(block)).collect()
}

pub(super) fn is_blank(block: &Value) -> bool {
    block["text"].as_str().is_some_and(|text| text.trim().is_empty())
}
