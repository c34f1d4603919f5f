//! What a flow asks of a model: as a call to make, and as the JSON that hooks and users are shown.

use convoke_plan::Schema;
use convoke_plan::models::{Tuning, canonical_provider};
use serde_json::{Value, json};

use super::entry::{Entry, Fault};
use crate::model::message::{Conversation, Role};
use crate::model::prompt::{Prompt, Tool, read_effort};
use crate::model::{Format, ModelCall};
use crate::{Failure, Input};

const GO_ON: &str = "Continue from here.";

pub struct FlowRequest<'a> {
    /// The task's input, which has the model and its settings.
    pub input: Input<'a>,
    pub purpose: Purpose,
    pub system: Option<String>,
    pub transcript: Vec<Entry<'a>>,
    pub tools: Vec<OfferedTool>,
}

pub enum Purpose {
    /// An `llm_call` step.
    Step,
    Turn {
        /// The same for all calls that begin alike. `None` if no other is likely to.
        cache_key: Option<String>,
        /// Whether an answer that will not do is sent back to be mended, and so is no failure.
        may_correct: bool,
    },
    /// Of an agent's history. The step's limit and schema are for its answers, and do not apply.
    Summary,
}

#[derive(Clone)]
pub struct OfferedTool {
    pub name: String,
    pub description: Option<String>,
    pub schema: Value,
}

impl FlowRequest<'_> {
    /// An approval's digest covers this, so its keys and their order must stay.
    pub fn to_json(&self) -> Value {
        let tool = |it: &OfferedTool| json!({ "name": it.name, "description": it.description, "input_schema": it.schema });
        let (input, of_answer) = (self.input.0, self.of_answer().0);
        let mut request = json!({
            "model": input["model"],
            "system": self.system,
            "messages": self.transcript.iter().map(Entry::to_json).collect::<Value>(),
            "tools": self.tools.iter().map(tool).collect::<Value>(),
            "output_schema": of_answer["output_schema"],
            "max_tokens": of_answer["max_tokens"],
            "temperature": input["temperature"],
        });
        if let Some(effort) = input.get("effort") {
            request["effort"] = effort.clone();
        }
        request
    }

    fn of_answer(&self) -> Input<'_> {
        if matches!(self.purpose, Purpose::Summary) { Input(&Value::Null) } else { self.input }
    }

    pub fn into_call(self) -> Result<ModelCall, Failure> {
        let model = self.input.required("model")?;
        let (provider, name) = model.split_once('/').ok_or_else(|| {
            Failure::terminal(format!(
                "the model {model:?} needs its provider, as in openai/{model}"
            ))
        })?;
        let provider = canonical_provider(provider);
        let tuning = Tuning {
            max_tokens: self.of_answer().count("max_tokens")?.filter(|most| *most > 0),
            temperature: self.input.number("temperature")?,
            effort: read_effort(self.input, "effort")?,
            ..Tuning::default()
        };
        let schema = Schema::read(&self.of_answer().0["output_schema"]);
        let prompt = Prompt::new(&provider, name, self.conversation()?, tuning);
        let cache_key = match &self.purpose {
            Purpose::Turn { cache_key, .. } => cache_key.clone(),
            Purpose::Step | Purpose::Summary => None,
        };
        let tool = |it: OfferedTool| {
            Tool::new(it.name, it.description.filter(|it| !it.trim().is_empty()), &it.schema, None)
        };
        let prompt = Prompt {
            tools: self.tools.into_iter().map(tool).collect(),
            schema: schema.map_err(|why| Failure::terminal(format!("`output_schema` is {why}")))?,
            cache_key,
            ..prompt
        };
        Ok(ModelCall { provider, prompt, format: Format::Flow(self.purpose), curbed_by: None })
    }

    fn conversation(&self) -> Result<Conversation, Failure> {
        let mut chat = Conversation::default();
        chat.add_text(Role::System, self.system.clone());
        for (index, entry) in self.transcript.iter().enumerate() {
            entry.add_to(&mut chat).map_err(|fault| {
                Failure::terminal(match fault {
                    Fault::Shape => format!(
                        "`messages[{index}]` needs `content` and a `role`: user, assistant, \
                         system, or tool right after the call that it answers"
                    ),
                    Fault::Part(place, why) if place.starts_with("attach") => {
                        format!("`{place}` {why}")
                    }
                    Fault::Part(place, why) => format!("`messages[{index}].{place}` {why}"),
                })
            })?;
        }
        let is_paused = matches!(self.transcript.last(), Some(Entry::Reply(it)) if it.is_paused());
        match chat.messages().iter().rev().map(|it| it.role).find(|role| *role != Role::System) {
            None => {
                return Err(Failure::terminal(
                    "the step's `prompt` is empty: check that the input has what it refers to",
                ));
            }
            // Some models refuse a chat that ends on their own message.
            Some(Role::Assistant) if !is_paused => chat.add_text(Role::User, Some(GO_ON.into())),
            Some(_) => {}
        }
        Ok(chat)
    }
}
