//! The call that a task's input makes.

use super::messages::{self, History};
use crate::model::message::Conversation;
use crate::model::prompt::{Prompt, Tool, wire_name};
use crate::model::{Format, ModelCall};
use crate::{Failure, Input, bad_input};

/// The inputs that not every provider acts on.
const EXTRAS: [&str; 11] = [
    "codeInterpreter",
    "fileSearchVectorStoreIds",
    "frequencyPenalty",
    "googleSearchRetrieval",
    "media",
    "presencePenalty",
    "reasoningEffort",
    "reasoningSummary",
    "thinkingTokenLimit",
    "topK",
    "webSearch",
];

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
    let provider = input.required("llmProvider")?;
    let positive = |key| input.count(key).map(|count| count.filter(|count| *count > 0));
    let penalty = |key| input.number(key).map(|number| number.filter(|it| *it != 0.0));
    let prompt = Prompt {
        model: input.required("model")?,
        conversation: conversation()?,
        tools: tools(input)?,
        json_output: input.flag("jsonOutput")?,
        schema: input.output_schema()?,
        max_tokens: positive("maxTokens")?,
        temperature: input.number("temperature")?,
        top_p: input.number("topP")?,
        top_k: positive("topK")?,
        frequency_penalty: penalty("frequencyPenalty")?,
        presence_penalty: penalty("presencePenalty")?,
        stop_words: Some(input.texts("stopWords")).filter(|words| !words.is_empty()),
        reasoning_effort: input.text("reasoningEffort"),
        thinking_tokens: positive("thinkingTokenLimit")?,
        web_search: input.flag("webSearch")?,
        extras: EXTRAS.into_iter().filter(|key| input.asks_for(key)).collect(),
    };
    Ok(ModelCall::new(&provider, prompt, Format::Conductor))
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
        let schema = written.object("inputSchema")?.cloned().unwrap_or_default();
        tools.push(Tool::new(name, written.text("description"), schema, written.text("type")));
    }
    Ok(tools)
}
