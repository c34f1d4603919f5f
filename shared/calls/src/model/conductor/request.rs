//! The call that a task's input makes.

use convoke_plan::models::{Tuning, canonical_provider};

use super::messages::{self, History};
use crate::model::message::Conversation;
use crate::model::prompt::{Prompt, Tool, read_effort, wire_name};
use crate::model::{Format, ModelCall};
use crate::{Failure, Input, bad_input};

/// The inputs that ask for what no provider is sent. Without them the answer would be another.
const UNSUPPORTED: [&str; 4] =
    ["codeInterpreter", "fileSearchVectorStoreIds", "googleSearchRetrieval", "reasoningSummary"];

pub fn read_chat(input: Input, history: &History) -> Result<ModelCall, Failure> {
    read(input, || messages::of_chat(input, history))
}

pub fn read_text(input: Input) -> Result<ModelCall, Failure> {
    read(input, || messages::of_text(input))
}

fn read(
    input: Input,
    conversation: impl FnOnce() -> Result<Conversation, Failure>,
) -> Result<ModelCall, Failure> {
    let provider = canonical_provider(&input.required("llmProvider")?);
    let (name, conversation) = (input.required("model")?, conversation()?);
    if let Some(key) = UNSUPPORTED.into_iter().find(|key| input.asks_for(key)) {
        return Err(Failure::terminal(format!("the input `{key}` is not supported; remove it")));
    }
    if input.asks_for("media") {
        return Err(bad_input("media", "inside one of the `messages`"));
    }
    let prompt = Prompt {
        tools: tools(input)?,
        json_output: input.flag("jsonOutput")?,
        schema: input.output_schema()?,
        stop_words: input.texts("stopWords"),
        web_search: input.flag("webSearch")?,
        ..Prompt::new(&provider, &name, conversation, tuning(input)?)
    };
    Ok(ModelCall { provider, prompt, format: Format::Conductor, curbed_by: None })
}

fn tuning(input: Input) -> Result<Tuning, Failure> {
    let positive = |key| input.count(key).map(|count| count.filter(|count| *count > 0));
    let penalty = |key| input.number(key).map(|number| number.filter(|it| *it != 0.0));
    Ok(Tuning {
        max_tokens: positive("maxTokens")?,
        temperature: input.number("temperature")?,
        top_p: input.number("topP")?,
        top_k: positive("topK")?,
        frequency_penalty: penalty("frequencyPenalty")?,
        presence_penalty: penalty("presencePenalty")?,
        effort: read_effort(input, "reasoningEffort")?,
        thinking_tokens: positive("thinkingTokenLimit")?,
    })
}

fn tools(input: Input) -> Result<Vec<Tool>, Failure> {
    let mut tools = Vec::new();
    let mut names = std::collections::HashSet::new();
    for (index, written) in input.list("tools")?.iter().map(Input).enumerate() {
        let place = format!("tools[{index}].name");
        let name = written.text("name").ok_or_else(|| bad_input(&place, "set"))?;
        if !names.insert(wire_name(&name)) {
            let rule = "unlike the other tools' in its first 64 characters, punctuation aside";
            return Err(bad_input(&place, rule));
        }
        let schema = written.object("inputSchema")?.unwrap_or(&serde_json::Value::Null);
        tools.push(Tool::new(name, written.text("description"), schema, written.text("type")));
    }
    Ok(tools)
}
