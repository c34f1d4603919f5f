//! What a flow asks of a model: as a call to make, and as the JSON that hooks and users are shown.

use convoke_plan::Schema;
use serde_json::{Value, json};

use super::turn::Turn;
use crate::model::message::{Conversation, Message, Role, ToolCall};
use crate::model::prompt::{Prompt, Tool};
use crate::model::{Format, ModelCall};
use crate::{Failure, Input};

pub struct FlowRequest<'a> {
    /// The task's input, which has the model and its settings.
    pub input: Input<'a>,
    pub system: Option<String>,
    pub transcript: Vec<Entry<'a>>,
    pub tools: Vec<OfferedTool>,
}

/// One message of an agent's transcript.
pub enum Entry<'a> {
    /// As the step's input has it, and not yet checked.
    Given(Value),
    Reply(Turn<'a>),
    /// What came of a call, or its error.
    Result(ToolCall, Result<String, String>),
}

#[derive(Clone)]
pub struct OfferedTool {
    pub name: String,
    pub description: Option<String>,
    pub schema: Value,
}

/// `None` if the input `key` is empty.
pub fn user_message(input: Input, key: &str) -> Option<Entry<'static>> {
    input.text(key).map(|content| Entry::Given(json!({ "role": "user", "content": content })))
}

impl Entry<'_> {
    pub fn to_json(&self) -> Value {
        match self {
            Self::Given(message) => message.clone(),
            Self::Reply(turn) => turn.to_message(),
            Self::Result(call, result @ (Ok(content) | Err(content))) => json!({
                "role": "tool",
                "tool_call_id": call.id,
                "name": call.name,
                "content": content,
                "is_error": result.is_err(),
            }),
        }
    }

    /// `None` if it is no message, or answers no call.
    fn add_to(&self, chat: &mut Conversation) -> Option<()> {
        match self {
            Self::Given(message) => {
                let text = message.get("content").map(|_| Input(message).text("content"));
                match message["role"].as_str()? {
                    "system" => chat.add_text(Role::System, text?),
                    "user" => chat.add_text(Role::User, text?),
                    "assistant" => add_reply(chat, Turn(message)),
                    "tool" => {
                        let id = message["tool_call_id"].as_str()?;
                        answer(chat, id, text.flatten(), message["is_error"] == true)?;
                    }
                    _ => return None,
                }
            }
            Self::Reply(turn) => add_reply(chat, *turn),
            Self::Result(call, result @ (Ok(content) | Err(content))) => {
                answer(chat, &call.id, Some(content.clone()), result.is_err())?;
            }
        }
        Some(())
    }
}

fn add_reply(chat: &mut Conversation, turn: Turn) {
    chat.add_reply(Input(turn.0).text("content"), turn.calls().collect(), turn.native().clone());
}

fn answer(chat: &mut Conversation, id: &str, text: Option<String>, is_error: bool) -> Option<()> {
    let result =
        chat.0.last_mut()?.results_mut().find(|it| it.call.id == id && !it.is_answered())?;
    // Some providers refuse an empty result.
    let text = text.filter(|text| !text.trim().is_empty()).unwrap_or_else(|| "(no output)".into());
    result.answer(Some(text), is_error);
    Some(())
}

impl FlowRequest<'_> {
    /// An approval's digest covers this, so its keys and their order must stay.
    pub fn to_json(&self) -> Value {
        let tool = |it: &OfferedTool| json!({ "name": it.name, "description": it.description, "input_schema": it.schema });
        let input = self.input.0;
        json!({
            "model": input["model"],
            "system": self.system,
            "messages": self.transcript.iter().map(Entry::to_json).collect::<Value>(),
            "tools": self.tools.iter().map(tool).collect::<Value>(),
            "output_schema": input["output_schema"],
            "max_tokens": input["max_tokens"],
            "temperature": input["temperature"],
        })
    }

    pub fn into_call(self) -> Result<ModelCall, Failure> {
        let model = self.input.required("model")?;
        let (provider, name) = model.split_once('/').ok_or_else(|| {
            Failure::terminal(format!(
                "the model {model:?} needs its provider, as in openai/{model}"
            ))
        })?;
        let conversation = self.conversation()?;
        let tool = |it: OfferedTool| {
            Tool::new(it.name, it.description.filter(|it| !it.trim().is_empty()), it.schema, None)
        };
        let schema = Schema::read(&self.input.0["output_schema"]);
        let prompt = Prompt {
            model: name.trim().to_owned(),
            conversation,
            tools: self.tools.into_iter().map(tool).collect(),
            schema: schema.map_err(|why| Failure::terminal(format!("`output_schema` is {why}")))?,
            max_tokens: self.input.count("max_tokens")?.filter(|most| *most > 0),
            temperature: self.input.number("temperature")?,
            ..Prompt::default()
        };
        Ok(ModelCall::new(provider, prompt, Format::Flow))
    }

    fn conversation(&self) -> Result<Conversation, Failure> {
        let mut chat = Conversation::default();
        chat.add_text(Role::System, self.system.clone());
        for (index, entry) in self.transcript.iter().enumerate() {
            entry.add_to(&mut chat).ok_or_else(|| {
                Failure::terminal(format!(
                    "`messages[{index}]` needs `content` and a `role`: user, assistant, system, \
                     or tool right after the call that it answers"
                ))
            })?;
        }
        if chat.messages().iter().all(|Message { role, .. }| *role == Role::System) {
            return Err(Failure::terminal(
                "the step's `prompt` is empty: check that the input has what it refers to",
            ));
        }
        Ok(chat)
    }
}
