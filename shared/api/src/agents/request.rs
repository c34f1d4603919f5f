//! The body of a start, a deployment or a compilation.

use convoke_runtime::views::sdk::MESSAGES_RUN;
use convoke_runtime::{Error, sdk};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::fault::{Answer, Fault};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentRequest {
    agent_config: Option<Map<String, Value>>,
    /// `openai`, with the agent as `rawConfig`.
    framework: Option<String>,
    raw_config: Option<Value>,
    /// A deployed agent, in place of a configuration.
    #[serde(alias = "agentName")]
    pub name: Option<String>,
    pub version: Option<u32>,
    pub prompt: Option<String>,
    /// Makes the run the next turn of the caller's thread of this name.
    pub session_id: Option<String>,
    /// The URLs of images and PDFs.
    pub media: Option<Vec<String>>,
    pub context: Option<Map<String, Value>>,
    pub idempotency_key: Option<String>,
    pub timeout_seconds: Option<u32>,
    /// The domain in which stateful tools are polled.
    pub run_id: Option<String>,
    /// Each is refused.
    #[serde(flatten)]
    #[schemars(skip)]
    rest: Map<String, Value>,
}

impl AgentRequest {
    /// `None` if it only names an agent.
    pub fn take_definition(&mut self) -> Answer<Option<Value>> {
        let is_given =
            |value: &Value| !value.is_null() && value.as_array().is_none_or(|it| !it.is_empty());
        if let Some((key, _)) = self.rest.iter().find(|(_, value)| is_given(value)) {
            return Err(Fault::invalid(format!(
                "{key:.100}: is not supported by Convoke: {}",
                sdk::cure_for(key)
            )));
        }
        let (mut config, sdk) =
            match (self.agent_config.take(), self.framework.as_deref(), &self.raw_config) {
                (None, None, None) if self.name.is_some() => return Ok(None),
                (Some(config), None, None) if self.name.is_none() => (config.into(), "conductor"),
                (None, Some("openai"), Some(raw)) if self.name.is_none() => {
                    (sdk::from_openai(raw).map_err(Error::from)?, "openai")
                }
                (_, Some(other), _) if other != "openai" => {
                    let cure = "use the SDK's own Agent, or one of the OpenAI Agents SDK";
                    return Err(Fault::invalid(format!(
                        "framework: \"{other:.100}\" is not supported by Convoke: {cure}"
                    )));
                }
                _ => {
                    return Err(Fault::invalid(
                        "give one of `agentConfig`, `framework` with `rawConfig`, and `name`",
                    ));
                }
            };
        if self.session_id.as_ref().is_some_and(|it| !it.is_empty()) {
            leave_history_to_thread(&mut config);
        }
        Ok(Some(sdk::definition(config, sdk)))
    }

    pub fn needed_definition(&mut self) -> Answer<Value> {
        self.take_definition()?
            .ok_or_else(|| Fault::invalid("give `agentConfig`, or `framework` with `rawConfig`"))
    }
}

/// Python's SDK looks for a session's history by free text, and may find another session's.
fn leave_history_to_thread(config: &mut Value) {
    let Some(memory) = config.get_mut("memory").and_then(Value::as_object_mut) else { return };
    let Some(Value::Array(messages)) = memory.get_mut("messages") else { return };
    messages.retain(|message| message.get(MESSAGES_RUN).is_none());
    if messages.is_empty() && memory.len() == 1 {
        config.as_object_mut().and_then(|config| config.shift_remove("memory"));
    }
}
