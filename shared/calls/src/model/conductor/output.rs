//! The task's output that a completion makes.

use serde_json::{Map, Value, json};

use crate::Failure;
use crate::json::{conforming, json_or_text, object, structure, unfence};
use crate::model::completion::{Completion, EMPTY, Ending};
use crate::model::message::ToolCall;
use crate::model::prompt::Prompt;

pub(in crate::model) fn output(reply: &Completion, prompt: &Prompt) -> Result<Value, Failure> {
    match result_and_calls(reply, prompt) {
        Ok((result, calls)) => Ok(fields(reply, result, calls)),
        Err(failure) => Err(failure.with_output(fields(reply, json!(reply.text), Value::Null))),
    }
}

fn result_and_calls(reply: &Completion, prompt: &Prompt) -> Result<(Value, Value), Failure> {
    let must_be_whole = prompt.json_output || prompt.schema.is_some() || !reply.calls.is_empty();
    match &reply.ending {
        Ending::Done if reply.is_empty() => Err(Failure::retryable(EMPTY)),
        Ending::Done if reply.calls.is_empty() => Ok((result(&reply.text, prompt)?, Value::Null)),
        Ending::Done => {
            let calls = reply.calls.iter().map(|call| tool_call(call, prompt));
            Ok((json!([]), calls.collect::<Result<_, _>>()?))
        }
        // Another attempt would be paid for, and end the same way.
        Ending::CutOff if reply.is_empty() => Err(Failure::terminal(format!(
            "the model's thinking used up its output limit; raise `maxTokens` (now {})",
            prompt.tuning.limit()
        ))),
        Ending::ContextFull if must_be_whole || reply.is_empty() => Err(Failure::terminal(
            "the model's context filled up before its reply ended; send less",
        )),
        Ending::CutOff if must_be_whole => Err(Failure::retryable(format!(
            "the model's reply was cut off; raise `maxTokens` (now {}), or ask for less",
            prompt.tuning.limit()
        ))),
        Ending::CutOff | Ending::ContextFull => Ok((json!(reply.text.trim()), Value::Null)),
        unfinished => Err(unfinished.failure()),
    }
}

fn fields(reply: &Completion, result: Value, calls: Value) -> Value {
    let finish_reason = match &reply.ending {
        Ending::Done if !reply.calls.is_empty() => "TOOL_CALLS".to_owned(),
        other => other.word().to_uppercase(),
    };
    let tokens = reply.usage.unwrap_or_default();
    object([
        ("result", result),
        ("finishReason", json!(finish_reason)),
        ("tokenUsed", json!(tokens.input.saturating_add(tokens.output))),
        ("promptTokens", json!(tokens.input)),
        ("completionTokens", json!(tokens.output)),
        ("media", json!([])),
        ("toolCalls", calls),
        ("responseId", json!(reply.id)),
        ("reasoning", json!(reply.reasoning.as_ref().filter(|text| !text.is_empty()))),
        ("reasoningTokens", (tokens.reasoning > 0).then_some(tokens.reasoning).into()),
    ])
}

fn tool_call(call: &ToolCall, prompt: &Prompt) -> Result<Value, Failure> {
    let tool = prompt.tool_called(&call.name);
    let name = tool.map_or(&call.name, |tool| &tool.name);
    let arguments = call.arguments.as_object().ok_or_else(|| {
        Failure::retryable(format!("the model's arguments for {name:?} are not a JSON object"))
    })?;
    let unpacked = |value: &Value| value.as_str().and_then(structure).unwrap_or(value.clone());
    let mut inputs: Map<_, _> =
        arguments.iter().map(|(key, value)| (key.clone(), unpacked(value))).collect();
    inputs.insert("method".into(), json!(name));
    Ok(json!({
        "taskReferenceName": call.id,
        "name": name,
        "type": tool.and_then(|tool| tool.task_type.as_deref()).unwrap_or("SIMPLE"),
        "inputParameters": inputs,
    }))
}

/// A reply that is a JSON object becomes that object, asked for or not. Other JSON stays text,
/// unless a schema calls for it.
fn result(reply: &str, prompt: &Prompt) -> Result<Value, Failure> {
    let text = unfence(reply);
    if let Some(schema) = &prompt.schema {
        return conforming(text, schema).map_err(|faults| {
            Failure::retryable(format!("the model's reply does not match `outputSchema`: {faults}"))
        });
    }
    match json_or_text(text) {
        parsed @ Value::Object(_) => Ok(parsed),
        _ if prompt.json_output => Err(Failure::retryable(format!(
            "`jsonOutput` is set, but the model's reply is not a JSON object: {text:?}"
        ))),
        _ => Ok(json!(text)),
    }
}
