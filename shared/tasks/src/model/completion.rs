//! A model's reply from any source, and the task's output that it makes.

use convoke_engine::{Failure, TaskId};
use serde_json::{Map, Value, json};

use super::prompt::Prompt;
use crate::text::{conforming, json_or_text, object, structure, unfence};

#[derive(Default)]
pub(super) struct Completion {
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub ending: Ending,
    pub id: Option<String>,
    pub reasoning: Option<String>,
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
    pub reasoning_tokens: Option<u64>,
}

pub(super) struct ToolCall {
    pub id: Option<String>,
    pub name: String,
    pub arguments: Value,
}

#[derive(Default)]
pub(super) enum Ending {
    #[default]
    Done,
    CutOff,
    Refused(String),
    /// The provider's word for an ending that leaves the reply unfinished.
    Other(String),
}

impl Completion {
    /// A failure keeps the usage in its output, because it is billed all the same.
    pub fn into_output(self, prompt: &Prompt, task: TaskId) -> Result<Value, Failure> {
        match self.judge(prompt, task) {
            Ok((result, calls)) => Ok(self.output(result, calls)),
            Err(failure) => Err(failure.with_output(self.output(json!(self.text), Value::Null))),
        }
    }

    /// Gives the output's `result` and `toolCalls`.
    fn judge(&self, prompt: &Prompt, task: TaskId) -> Result<(Value, Value), Failure> {
        let must_be_whole = prompt.json_output || prompt.schema.is_some() || !self.calls.is_empty();
        match &self.ending {
            Ending::Done if self.calls.is_empty() => Ok((result(&self.text, prompt)?, Value::Null)),
            Ending::Done => {
                let calls = self.calls.iter().enumerate().map(|(index, call)| {
                    call.to_output(prompt, || format!("call_{}_{index}", task.task))
                });
                Ok((json!([]), calls.collect::<Result<_, _>>()?))
            }
            Ending::CutOff if must_be_whole => Err(Failure::retryable(format!(
                "the model's reply was cut off; raise `maxTokens` (now {}), or ask for less",
                prompt.max_tokens
            ))),
            Ending::CutOff => Ok((json!(self.text.trim()), Value::Null)),
            Ending::Refused(why) => {
                Err(Failure::terminal(format!("the model refused to answer: {why}")))
            }
            Ending::Other(word) => Err(Failure::retryable(format!(
                "the model did not finish its reply; it stopped with {word:?}"
            ))),
        }
    }

    fn output(&self, result: Value, calls: Value) -> Value {
        let finish_reason = match &self.ending {
            Ending::Done if self.calls.is_empty() => "STOP".to_owned(),
            Ending::Done => "TOOL_CALLS".to_owned(),
            Ending::CutOff => "MAX_TOKENS".to_owned(),
            Ending::Refused(_) => "CONTENT_FILTER".to_owned(),
            Ending::Other(word) => word.to_uppercase(),
        };
        object([
            ("result", result),
            ("finishReason", json!(finish_reason)),
            ("tokenUsed", json!(self.prompt_tokens.saturating_add(self.completion_tokens))),
            ("promptTokens", json!(self.prompt_tokens)),
            ("completionTokens", json!(self.completion_tokens)),
            ("media", json!([])),
            ("toolCalls", calls),
            ("responseId", json!(self.id)),
            ("reasoning", json!(self.reasoning.as_ref().filter(|text| !text.is_empty()))),
            ("reasoningTokens", json!(self.reasoning_tokens.filter(|count| *count > 0))),
        ])
    }
}

impl ToolCall {
    fn to_output(&self, prompt: &Prompt, new_id: impl Fn() -> String) -> Result<Value, Failure> {
        let tool = prompt.tool_called(&self.name);
        let name = tool.map_or(&self.name, |tool| &tool.name);
        let arguments = self.arguments.as_object().ok_or_else(|| {
            Failure::retryable(format!("the model's arguments for {name:?} are not a JSON object"))
        })?;
        let unpacked = |value: &Value| value.as_str().and_then(structure).unwrap_or(value.clone());
        let mut inputs: Map<_, _> =
            arguments.iter().map(|(key, value)| (key.clone(), unpacked(value))).collect();
        inputs.insert("method".into(), json!(name));
        Ok(json!({
            "taskReferenceName": self.id.clone().filter(|id| !id.is_empty()).unwrap_or_else(new_id),
            "name": name,
            "type": tool.and_then(|tool| tool.task_type.as_deref()).unwrap_or("SIMPLE"),
            "inputParameters": inputs,
        }))
    }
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
