//! What a task asks of a model, in no provider's wire format.

use convoke_plan::Schema;
use convoke_plan::models::{Effort, Model, Tuning};
use serde_json::Value;

use super::message::{Conversation, Message, Role};
use super::tool_schema::portable;
use crate::{Failure, Input, bad_input};

/// The user's message, where a provider needs one and the task gave none.
pub const BEGIN: &str = "Follow the instructions above.";

const LONGEST_TOOL_NAME: usize = 64;

pub struct Prompt {
    /// As its provider knows it.
    pub name: String,
    pub model: Model,
    pub conversation: Conversation,
    pub tools: Vec<Tool>,
    pub json_output: bool,
    pub schema: Option<Schema>,
    /// Already fitted to the model.
    pub tuning: Tuning,
    pub stop_words: Vec<String>,
    pub web_search: bool,
    /// The same for each call of a loop. A lone call has none, since nothing would read its cache.
    pub cache_key: Option<String>,
}

#[derive(Hash)]
pub struct Tool {
    pub name: String,
    pub description: Option<String>,
    pub schema: Value,
    /// The type of the task that carries a call out.
    pub task_type: Option<String>,
}

impl Tool {
    pub fn new(
        name: String,
        description: Option<String>,
        schema: &Value,
        task_type: Option<String>,
    ) -> Self {
        Self { name, description, schema: portable(schema), task_type }
    }
}

impl Prompt {
    pub(super) fn new(
        provider: &str,
        name: &str,
        conversation: Conversation,
        tuning: Tuning,
    ) -> Self {
        let model = Model::named(&format!("{provider}/{name}"));
        Self {
            name: name.trim().to_owned(),
            model,
            conversation,
            tools: Vec::new(),
            json_output: false,
            schema: None,
            tuning: tuning.fitted(model),
            stop_words: Vec::new(),
            web_search: false,
            cache_key: None,
        }
    }

    pub fn messages(&self) -> &[Message] {
        self.conversation.messages()
    }

    /// Whether the request must be marked for the provider's cache.
    pub fn is_cached(&self) -> bool {
        self.cache_key.is_some() && self.model.family.needs_cache_marks
    }

    /// Those that the model is sent. The reply is cut at the others.
    pub fn sent_stop_words(&self) -> Option<&[String]> {
        Some(&self.stop_words[..])
            .filter(|all| !all.is_empty() && self.model.family.takes_stop_words)
    }

    /// The system messages and the form of the reply, for a wire that takes both as plain text.
    pub fn instructions(&self) -> impl Iterator<Item = String> {
        let system = self.messages().iter().filter(|message| message.role == Role::System);
        system.map(Message::text).chain(self.format_instruction())
    }

    /// Whether any message holds `text`, in any case.
    pub fn mentions(&self, text: &str) -> bool {
        self.messages().iter().any(|message| message.text().to_lowercase().contains(text))
    }

    /// Describes in words the format that the reply will be checked against.
    pub fn format_instruction(&self) -> Option<String> {
        match &self.schema {
            Some(schema) => Some(format!(
                "Answer with nothing but JSON that matches this JSON Schema: {}",
                schema.source()
            )),
            None => self.json_output.then(|| "Answer with nothing but a JSON object.".to_owned()),
        }
    }

    pub(super) fn tool_called(&self, called: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| wire_name(&tool.name) == called)
    }
}

pub(super) fn read_effort(input: Input, key: &str) -> Result<Option<Effort>, Failure> {
    let refuse = |_| bad_input(key, "none, minimal, low, medium, high, xhigh or max");
    input.text(key).map(|word| word.trim().parse().map_err(refuse)).transpose()
}

/// A tool's name in the characters that providers allow.
pub fn wire_name(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(LONGEST_TOOL_NAME).map(allowed).collect()
}
