//! The output of a flow's model call: how a completion is stored, and how it is read back.

use serde_json::{Value, json};

use crate::Failure;
use crate::json::{as_text, conforming, items, object, unfence};
use crate::model::completion::{Completion, Ending};
use crate::model::message::ToolCall;
use crate::model::prompt::Prompt;

/// A stored output, or an assistant's message in a transcript, which has the same keys.
#[derive(Clone, Copy)]
pub struct Turn<'a>(pub &'a Value);

impl<'a> Turn<'a> {
    /// Text, or JSON where a schema asked for it.
    pub fn content(self) -> &'a Value {
        &self.0["content"]
    }

    pub fn calls(self) -> impl ExactSizeIterator<Item = ToolCall> {
        items(&self.0["tool_calls"]).iter().map(read_call)
    }

    pub fn call(self, index: usize) -> Option<ToolCall> {
        self.0["tool_calls"].get(index).map(read_call)
    }

    /// Whether the model goes on when this is sent back, although it called no tool.
    pub fn is_paused(self) -> bool {
        self.0["paused"] == true
    }

    pub(super) fn native(self) -> &'a Value {
        &self.0["raw"]
    }

    pub(super) fn to_message(self) -> Value {
        let mut message = json!({ "role": "assistant", "content": self.content() });
        if self.calls().len() > 0 {
            message["tool_calls"] = self.0["tool_calls"].clone();
        }
        if !self.native().is_null() {
            message["raw"] = self.native().clone();
        }
        message
    }
}

fn read_call(call: &Value) -> ToolCall {
    let (id, name) = (as_text(&call["id"]), as_text(&call["name"]));
    ToolCall { id, name, arguments: call["arguments"].clone() }
}

pub(in crate::model) fn output(reply: Completion, prompt: &Prompt) -> Result<Value, Failure> {
    let usage = reply.usage.map(|usage| {
        let count = |tokens: u64| Value::from((tokens > 0).then_some(tokens));
        object([
            ("input_tokens", usage.input.into()),
            ("output_tokens", usage.output.into()),
            ("cached_input_tokens", count(usage.cached)),
            ("cache_write_tokens", count(usage.cache_write)),
        ])
    });
    let content = content(&reply, prompt)
        .map_err(|failure| failure.with_output(json!({ "content": reply.text, "usage": usage })))?;
    let call = |it: &ToolCall| json!({ "id": it.id, "name": it.name, "arguments": it.arguments });
    let calls: Vec<Value> = reply.calls.iter().map(call).collect();
    let is_paused = matches!(reply.ending, Ending::Paused);
    let goes_on = is_paused || !calls.is_empty();
    Ok(object([
        ("content", content),
        ("tool_calls", (!calls.is_empty()).then_some(calls).into()),
        ("raw", if goes_on { reply.native } else { Value::Null }),
        ("paused", is_paused.then_some(true).into()),
        ("usage", usage.into()),
    ]))
}

fn content(reply: &Completion, prompt: &Prompt) -> Result<Value, Failure> {
    match (&reply.ending, &prompt.schema) {
        (Ending::Done, Some(schema)) => {
            conforming(unfence(&reply.text), schema).map_err(|faults| {
                Failure::retryable(format!(
                    "the model's reply does not match `output_schema`: {faults}"
                ))
            })
        }
        (Ending::Done, None) => Ok(reply.text.trim().into()),
        (Ending::Paused, _) if !prompt.tools.is_empty() => Ok(reply.text.trim().into()),
        // Another attempt would be paid for, and cut off again.
        (Ending::CutOff, _) => Err(Failure::terminal(format!(
            "the model's reply was cut off; raise `max_tokens` (now {}), or ask for less",
            prompt.limit()
        ))),
        (unfinished, _) => Err(unfinished.failure()),
    }
}
