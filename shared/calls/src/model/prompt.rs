//! What a task asks of a model, in no provider's wire format.

use convoke_plan::Schema;
use serde_json::{Value, json};

use super::message::{Conversation, Message, Role};
use crate::json::overlay;

/// The user's message, where a provider needs one and the task gave none.
pub const BEGIN: &str = "Follow the instructions above.";

const DEFAULT_MAX_TOKENS: u64 = 8192;
const LONGEST_TOOL_NAME: usize = 64;

#[derive(Default)]
pub struct Prompt {
    pub model: String,
    pub conversation: Conversation,
    pub tools: Vec<Tool>,
    pub json_output: bool,
    pub schema: Option<Schema>,
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<u64>,
    pub frequency_penalty: Option<f64>,
    pub presence_penalty: Option<f64>,
    pub stop_words: Option<Vec<String>>,
    pub reasoning_effort: Option<String>,
    pub thinking_tokens: Option<u64>,
    pub web_search: bool,
    /// The inputs that were set and that only some providers support.
    pub extras: Vec<&'static str>,
}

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
        schema: Value,
        task_type: Option<String>,
    ) -> Self {
        // Providers require both `type` and `properties`.
        let schema = overlay(&json!({ "type": "object", "properties": {} }), &schema);
        Self { name, description, schema, task_type }
    }
}

impl Prompt {
    pub fn messages(&self) -> &[Message] {
        self.conversation.messages()
    }

    /// The most tokens of output. Thinking counts towards it, so its budget must be lower.
    pub fn limit(&self) -> u64 {
        let usual = DEFAULT_MAX_TOKENS.saturating_add(self.thinking_tokens.unwrap_or(0));
        self.max_tokens.unwrap_or(usual)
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

/// A tool's name in the characters that providers allow.
pub fn wire_name(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    name.chars().take(LONGEST_TOOL_NAME).map(allowed).collect()
}
