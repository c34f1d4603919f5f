//! The output of a flow's model call: how a completion is stored, and how it is read back.

use serde_json::{Value, json};

use super::request::Purpose;
use crate::Failure;
use crate::json::{as_text, conforming, items, json_or_text, object, overlay, unfence};
use crate::model::completion::{Completion, EMPTY, Ending};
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

    /// Why this answer will not do, if the model is to be told so and asked again.
    pub fn fault(self) -> Option<&'a str> {
        self.0["fault"].as_str()
    }

    /// Whether the call failed because its prompt did not fit the model's context.
    pub fn was_too_long(self) -> bool {
        self.0["too_long"] == true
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

/// Also reads a call as OpenAI writes it, since given `messages` may come from there.
fn read_call(call: &Value) -> ToolCall {
    let (id, function) = (as_text(&call["id"]), call.get("function").unwrap_or(call));
    let written = call["function"]["arguments"].as_str().map(json_or_text);
    let arguments = written.unwrap_or_else(|| function["arguments"].clone());
    ToolCall { id, name: as_text(&function["name"]), arguments }
}

pub(in crate::model) fn too_long(why: &str) -> Failure {
    Failure::terminal(why).with_output(json!({ "too_long": true }))
}

pub(in crate::model) fn output(
    reply: Completion,
    prompt: &Prompt,
    purpose: &Purpose,
) -> Result<Value, Failure> {
    let usage = reply.usage.map(|usage| {
        let count = |tokens: u64| Value::from((tokens > 0).then_some(tokens));
        object([
            ("input_tokens", usage.input.into()),
            ("output_tokens", usage.output.into()),
            ("cached_input_tokens", count(usage.cached)),
            ("cache_write_tokens", count(usage.cache_write)),
        ])
    });
    let with_reply = |failure: Failure| {
        let reply = json!({ "content": reply.text, "usage": usage });
        let output = overlay(&reply, failure.output.as_ref().unwrap_or(&Value::Null));
        failure.with_output(output)
    };
    if matches!((purpose, &reply.ending), (Purpose::Summary, Ending::Done | Ending::CutOff)) {
        let content = summary(&reply).map_err(with_reply)?;
        return Ok(object([("content", content.into()), ("usage", usage.into())]));
    }
    let is_paused = check_ending(&reply, prompt).map_err(with_reply)?;
    let text = Value::from(reply.text.trim());
    let (content, fault) = match (answer(&reply, prompt), purpose) {
        _ if is_paused || !reply.calls.is_empty() => (text, None),
        (Ok(answer), _) => (answer, None),
        (Err(fault), Purpose::Turn { may_correct: true, .. }) => (text, Some(fault)),
        (Err(fault), _) => return Err(with_reply(Failure::retryable(fault))),
    };
    let call = |it: &ToolCall| json!({ "id": it.id, "name": it.name, "arguments": it.arguments });
    let calls: Vec<Value> = reply.calls.iter().map(call).collect();
    // An agent's messages may be handed on, so its answer's reasoning is kept too.
    let may_go_back = matches!(purpose, Purpose::Turn { .. }) && (is_paused || !reply.is_empty());
    Ok(object([
        ("content", content),
        ("tool_calls", (!calls.is_empty()).then_some(calls).into()),
        ("raw", if may_go_back { reply.native } else { Value::Null }),
        ("paused", is_paused.then_some(true).into()),
        ("fault", fault.into()),
        ("usage", usage.into()),
    ]))
}

/// One that was cut off will do, since a long one is shortened anyway. Its calls are never made.
fn summary(reply: &Completion) -> Result<&str, Failure> {
    match (reply.text.trim(), &reply.ending) {
        ("", Ending::CutOff) => Err(Failure::terminal(
            "the model thought up to its output limit, and wrote no summary; lower `effort`",
        )),
        ("", _) => Err(Failure::retryable(EMPTY)),
        (text, _) => Ok(text),
    }
}

/// True if the model has only paused.
fn check_ending(reply: &Completion, prompt: &Prompt) -> Result<bool, Failure> {
    match &reply.ending {
        Ending::Done => Ok(false),
        Ending::Paused if !prompt.tools.is_empty() => Ok(true),
        // Another attempt would be paid for, and cut off again.
        Ending::CutOff => Err(Failure::terminal(format!(
            "the model's reply was cut off; raise `max_tokens` (now {}), or ask for less",
            prompt.tuning.limit()
        ))),
        Ending::ContextFull => {
            Err(too_long("the model's context filled up before its reply ended"))
        }
        unfinished => Err(unfinished.failure()),
    }
}

fn answer(reply: &Completion, prompt: &Prompt) -> Result<Value, String> {
    match &prompt.schema {
        _ if reply.is_empty() => Err(EMPTY.to_owned()),
        Some(schema) => conforming(unfence(&reply.text), schema).map_err(|faults| {
            format!("the model's reply does not match `output_schema`: {faults}")
        }),
        None => Ok(reply.text.trim().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_needs_text_and_may_be_cut_off() {
        let call = ToolCall { id: "1".into(), name: "read".into(), arguments: json!({}) };
        let calling = Completion { calls: vec![call], ..Completion::default() };
        assert_eq!(summary(&calling), Err(Failure::retryable(EMPTY)));
        let cut = Completion { text: "So far".into(), ending: Ending::CutOff, ..calling };
        assert_eq!(summary(&cut), Ok("So far"));
    }
}
