//! An `agentConfig` as the SDKs send it.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::fields::{Notes, says_something};
use crate::problem::join;
use crate::{Problem, flow};

pub(super) const CONFIG: &str = "agentConfig";

const IN_A_FLOW: &str = "write that control flow as a flow, whose steps may be deployed agents";
const CURES: [(&str, &str); 16] = [
    ("static_plan", IN_A_FLOW),
    ("planner", IN_A_FLOW),
    ("router", IN_A_FLOW),
    ("gate", IN_A_FLOW),
    ("allowedTransitions", IN_A_FLOW),
    ("handoffs", "list them as `agents`, and the model chooses"),
    ("maxCalls", "bound it with `maxTurns` or `metadata.budget`"),
    ("guardrails", "check with a hook in `metadata.hooks`"),
    ("callbacks", "follow the stream, or use a hook in `metadata.hooks`"),
    ("termination", "bound it with `maxTurns` or `metadata.budget`"),
    ("stopWhen", "bound it with `maxTurns` or `metadata.budget`"),
    ("thinkingConfig", "give `reasoningEffort`"),
    ("baseUrl", "name the endpoint as a provider in convoke.toml"),
    ("credentials", "give the worker its secrets in its own environment"),
    ("contextWindowBudget", "a history is kept within the model's context without it"),
    ("external", "define the agent in place"),
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Config {
    pub name: String,
    pub description: Option<String>,
    pub model: Option<String>,
    pub instructions: Option<Value>,
    pub tools: Option<Vec<ToolConfig>>,
    pub agents: Option<Vec<Value>>,
    pub strategy: Option<String>,
    /// False if the answer of an agent that was handed to is the answer.
    pub synthesize: Option<bool>,
    pub include_contents: Option<String>,
    pub max_turns: Option<u32>,
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub reasoning_effort: Option<String>,
    pub timeout_seconds: Option<u32>,
    pub output_type: Option<Value>,
    pub memory: Option<Memory>,
    pub metadata: Option<Map<String, Value>>,
    pub stateful: Option<bool>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ToolConfig {
    pub name: String,
    pub description: Option<String>,
    pub input_schema: Option<Value>,
    /// The SDKs derive it from a function's annotations, and no server holds the function to it.
    #[serde(rename = "outputSchema")]
    _output_schema: Option<Value>,
    pub tool_type: Option<String>,
    pub approval_required: Option<bool>,
    pub timeout_seconds: Option<u32>,
    pub stateful: Option<bool>,
    pub config: Option<Map<String, Value>>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Memory {
    pub messages: Vec<Value>,
    pub max_messages: Option<usize>,
}

pub(super) struct Child {
    pub place: String,
    pub definition: Value,
    pub is_tool: bool,
}

impl Child {
    pub fn config(&self) -> &Value {
        &self.definition[CONFIG]
    }
}

impl Config {
    pub fn read(written: &Value, notes: &Notes) -> Option<Self> {
        read(written, CONFIG, notes)
    }

    pub fn tools(&self) -> &[ToolConfig] {
        self.tools.as_deref().unwrap_or_default()
    }

    /// Whether it only runs its `agents`, and asks no model of its own.
    pub fn is_pipeline(&self) -> bool {
        matches!(self.strategy.as_deref(), Some("sequential" | "parallel"))
            && self.agents.as_ref().is_some_and(|agents| !agents.is_empty())
    }

    pub fn children(&self) -> impl Iterator<Item = Child> {
        (0..self.tools().len()).filter_map(|index| self.agent_of_tool(index)).chain(self.members())
    }

    pub fn members(&self) -> impl Iterator<Item = Child> {
        let child = |(index, config)| self.child(format!("agents[{index}]"), config, false);
        self.agents.iter().flatten().enumerate().map(child)
    }

    pub fn agent_of_tool(&self, index: usize) -> Option<Child> {
        let tool = self.tools().get(index).filter(|tool| tool.kind() == "agent_tool")?;
        let config = tool.config.as_ref()?.get(CONFIG)?;
        Some(self.child(format!("tools[{index}].config.{CONFIG}"), config, true))
    }

    /// It has its parent's model unless it names one, and a pipeline's settings for a model too.
    fn child(&self, place: String, config: &Value, is_tool: bool) -> Child {
        let mut config = config.as_object().cloned().unwrap_or_default();
        let settings = [
            ("maxTokens", json!(self.max_tokens)),
            ("temperature", json!(self.temperature)),
            ("reasoningEffort", json!(self.reasoning_effort)),
        ];
        let settings = settings.into_iter().filter(|_| self.is_pipeline());
        for (key, value) in settings.chain([("model", json!(self.model))]) {
            if !value.is_null() && config.get(key).is_none_or(|own| own.is_null() || own == "") {
                config.insert(key.to_owned(), value);
            }
        }
        let definition = json!({ "name": config.get("name"), "version": 1, CONFIG: config });
        Child { place: join(CONFIG, &place), definition, is_tool }
    }
}

impl ToolConfig {
    pub fn kind(&self) -> &str {
        self.tool_type.as_deref().unwrap_or("worker")
    }
}

pub(super) fn read<T: DeserializeOwned>(written: &Value, place: &str, notes: &Notes) -> Option<T> {
    flow::read(written, place, notes)
}

/// Refuses each of these keys that asks for anything.
pub(super) fn refuse_all<'a>(
    keys: impl IntoIterator<Item = (&'a String, &'a Value)>,
    place: &str,
    refusals: &Notes,
) {
    for (key, _) in keys.into_iter().filter(|(_, value)| says_something(value) && *value != "") {
        refusals.add(unsupported(&join(place, key), cure_for(key)));
    }
}

/// What to do instead of giving a key that is refused.
pub fn cure_for(key: &str) -> &'static str {
    CURES.iter().find(|(name, _)| *name == key).map_or("remove it", |it| it.1)
}

pub(super) fn unsupported(place: &str, cure: &str) -> Problem {
    Problem::new(place, format!("is not supported by Convoke: {cure}"))
}
