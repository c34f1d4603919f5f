//! Steps as they are written.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Budget, Duration, Endpoint, Later, Models, Need, Number, Text, Tool, read};
use crate::fields::Notes;
use crate::problem::{join, suggestion};
use crate::{OnDoubt, OnQuestion, Problem};

/// What every step may say.
#[derive(Deserialize)]
pub struct Common {
    pub id: Text,
    pub next: Option<Text>,
    pub on_error: Option<Text>,
    pub timeout: Option<Duration>,
    pub retries: Option<Number<u32>>,
    pub on_doubt: Option<OnDoubt>,
    pub when: Option<Text>,
    pub undo: Option<Value>,
}

/// In a list a step has an id, and as an `undo` it has none.
pub struct NamedStep;

impl JsonSchema for NamedStep {
    fn schema_name() -> Cow<'static, str> {
        "NamedStep".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "allOf": [generator.subschema_for::<Step>()], "required": ["id"] })
    }
}

pub type Steps = Vec<Later<NamedStep>>;

/// serde cannot refuse unknown keys beside a flattened struct, so each type repeats `Common`'s.
macro_rules! steps {
    ($($(#[$about:meta])* $word:literal => $variant:ident($name:ident { $($fields:tt)* })),* $(,)?) => {
        $(
            #[derive(Deserialize, JsonSchema)]
            #[serde(deny_unknown_fields)]
            #[schemars(inline)]
            pub struct $name {
                /// Unique in the flow.
                #[serde(rename = "id")]
                _id: Option<Text>,
                #[serde(rename = "type")]
                #[schemars(extend("const" = $word))]
                _type: String,
                /// The step that follows. By default, the one below.
                #[serde(rename = "next")]
                _next: Option<Text>,
                /// The step that follows if this one fails.
                #[serde(rename = "on_error")]
                _on_error: Option<Text>,
                /// For each attempt.
                #[serde(rename = "timeout")]
                _timeout: Option<Duration>,
                #[serde(rename = "retries")]
                _retries: Option<Number<u32>>,
                /// For a call that was sent and lost. By default, `repeat`.
                #[serde(rename = "on_doubt")]
                _on_doubt: Option<OnDoubt>,
                /// A jq condition. If it is false or null, the step is skipped.
                #[serde(rename = "when")]
                _when: Option<Text>,
                /// One step, without an id. It runs if this one completes and the run does not.
                #[serde(rename = "undo")]
                _undo: Option<Later<Step>>,
                $($fields)*
            }
        )*

        #[derive(JsonSchema)]
        #[serde(untagged)]
        pub enum Step {
            $($(#[$about])* $variant(Box<$name>),)*
        }

        impl Step {
            const TYPES: &[&str] = &[$($word),*];

            pub fn read(written: &Value, place: &str, notes: &Notes) -> Option<(Common, Self)> {
                let step = match written["type"].as_str() {
                    $(Some($word) => Self::$variant(read(written, place, notes)?),)*
                    _ => return Self::refuse(written, place, notes),
                };
                Some((read(written, place, notes)?, step))
            }
        }
    };
}

impl Step {
    /// Each list of steps that it holds, with the keys that lead to it.
    pub fn bodies(&self) -> Vec<(String, Steps)> {
        match self {
            Self::Parallel(it) => it
                .branches
                .iter()
                .map(|(name, it)| (format!("branches.{name}"), it.clone()))
                .collect(),
            Self::ForEach(it) => vec![("steps".to_owned(), it.steps.clone())],
            Self::Loop(it) => vec![("steps".to_owned(), it.steps.clone())],
            _ => Vec::new(),
        }
    }

    fn refuse<T>(written: &Value, place: &str, notes: &Notes) -> Option<T> {
        read::<Map<String, Value>>(written, place, notes)?;
        let near = written["type"].as_str().unwrap_or_default();
        let (all, hint) = (Self::TYPES.join(", "), suggestion(near, Self::TYPES.iter().copied()));
        notes.add(Problem::new(join(place, "type"), format!("must be one of {all}{hint}")));
        None
    }
}

steps! {
    /// Asks a model, and runs the tools that it calls, until it answers.
    "agent" => Agent(AgentStep {
        pub goal: Option<Text>,
        pub system_prompt: Option<Text>,
        /// An earlier conversation to go on from, such as `{{steps.ID.output.messages}}`.
        pub messages: Option<Value>,
        /// Whether it sees the earlier turns of its thread.
        #[serde(default)]
        pub memory: bool,
        /// Whether the caller gets its text as the model writes it.
        #[serde(default)]
        pub stream: bool,
        pub model: Option<Models>,
        pub max_tokens: Option<Number<u64>>,
        pub temperature: Option<Number<f64>>,
        /// How much the model thinks.
        pub effort: Option<Effort>,
        /// Images, PDFs and text files, each as `{raw or url, mediaType, filename}`.
        pub attachments: Option<Value>,
        /// With a JSON Schema, `content` is the JSON that matches it.
        pub output_schema: Option<Value>,
        /// The only tools that the model can call. By default, `spawn_subagent` alone.
        pub tools: Option<Vec<Later<Tool>>>,
        /// The most turns. By default, 10.
        pub max_iterations: Option<Number<u32>>,
        /// The refs that `spawn_subagent` may name. By default, any.
        pub flows: Option<Vec<String>>,
        /// Presets for `spawn_subagent`, which can only narrow what a child may do.
        #[serde(default)]
        pub agent_types: BTreeMap<String, Preset>,
    }),
    /// Asks a model once.
    "llm_call" => Model(ModelStep {
        pub prompt: Text,
        /// Whether the caller gets its text as the model writes it.
        #[serde(default)]
        pub stream: bool,
        pub system_prompt: Option<Text>,
        pub model: Option<Models>,
        pub max_tokens: Option<Number<u64>>,
        pub temperature: Option<Number<f64>>,
        /// How much the model thinks.
        pub effort: Option<Effort>,
        /// Images, PDFs and text files, each as `{raw or url, mediaType, filename}`.
        pub attachments: Option<Value>,
        /// With a JSON Schema, `content` is the JSON that matches it.
        pub output_schema: Option<Value>,
    }),
    /// Runs one of Conductor's task types.
    "task" => Task(TaskStep {
        pub task_type: String,
        /// Names its TaskDef, and the queue that workers poll. By default, the id.
        pub name: Option<Text>,
        #[serde(default)]
        pub input: Map<String, Value>,
        /// For an EVENT.
        pub sink: Option<String>,
        /// For an AGENT. By default, `fail`.
        pub on_question: Option<OnQuestion>,
    }),
    /// Sends a message to a remote agent, and waits for its answer.
    "a2a" => A2a(A2aStep {
        pub url: Text,
        pub text: Option<Text>,
        pub data: Option<Value>,
        /// Each as `{raw or url, mediaType, filename}`.
        pub files: Option<Value>,
        #[serde(default)]
        pub headers: BTreeMap<String, Text>,
        /// With a JSON Schema, `data` is the JSON that matches it.
        pub output_schema: Option<Value>,
        /// Makes the messageId, so that a second run gets the first one's answer.
        pub idempotency_key: Option<Text>,
        /// By default, `fail`.
        #[serde(default)]
        pub on_question: OnQuestion,
        /// The remote task that this message answers.
        pub task_id: Option<Text>,
        pub context_id: Option<Text>,
        pub streaming: Option<bool>,
        #[serde(alias = "pushNotification")]
        pub push_notification: Option<bool>,
        #[serde(alias = "pollIntervalSeconds")]
        pub poll_interval_seconds: Option<Number<u32>>,
        #[serde(alias = "pushBackstopPollSeconds")]
        pub push_backstop_poll_seconds: Option<Number<u32>>,
        #[serde(alias = "maxPollFailures")]
        pub max_poll_failures: Option<Number<u32>>,
        #[serde(alias = "maxDurationSeconds")]
        pub max_duration_seconds: Option<Number<u32>>,
    }),
    /// Asks the caller, and gives the answer as `content`, `data` and `files`.
    "ask" => Ask(AskStep {
        pub prompt: Text,
    }),
    /// Makes a request. Any status but 2xx fails.
    "http" => Http(HttpStep {
        pub url: Text,
        /// By default, POST if there is a body, and else GET.
        pub method: Option<Text>,
        /// Keys with values, or one reference to them.
        pub query: Option<Value>,
        #[serde(default)]
        pub headers: BTreeMap<String, Text>,
        pub body: Option<Value>,
    }),
    /// Invokes an AWS Lambda function, and gives what it returns as `result`.
    "lambda" => Lambda(LambdaStep {
        /// Its name or ARN.
        pub function: Text,
        /// Its event. By default, `{}`.
        pub payload: Option<Value>,
    }),
    /// Computes `result` from `{trigger, steps, context, item, index, previous}`.
    "jq" => Jq(JqStep {
        pub program: Text,
    }),
    /// Waits for a time, or until one.
    "wait" => Wait(WaitStep {
        /// Such as `30s` or `1d 12h`.
        #[serde(rename = "for")]
        #[schemars(extend("type" = ["string", "number"]))]
        pub span: Option<Text>,
        /// Such as `2030-01-31T09:00:00Z`.
        pub until: Option<Text>,
    }),
    /// Runs its steps for each item of a list.
    "for_each" => ForEach(ForEachStep {
        pub items: Value,
        pub steps: Steps,
        /// How many items may be open at once. By default, 16.
        pub concurrency: Option<Number<usize>>,
        pub need: Option<Need>,
        /// Whether to go on as soon as `need` is met.
        #[serde(default)]
        pub stop_early: bool,
        /// After this it goes on if `need` is met, and else fails.
        pub deadline: Option<Duration>,
    }),
    /// Runs its steps again and again.
    "loop" => Loop(LoopStep {
        pub steps: Steps,
        /// A jq condition, which is looked at after each pass.
        pub until: Option<Text>,
        /// The most passes. Reaching it is no failure.
        pub max: Number<usize>,
    }),
    /// Runs a flow or a Conductor workflow as a child.
    "subflow" => Subflow(SubflowStep {
        pub flow_ref: Text,
        /// Keys with values, or one reference to them.
        pub input: Option<Value>,
    }),
    /// Goes to the step that `cases` names for `value`.
    "switch" => Switch(SwitchStep {
        pub value: Text,
        pub cases: BTreeMap<String, Text>,
        pub default: Option<Text>,
    }),
    /// Runs its branches together, and gives each one's last output by name.
    "parallel" => Parallel(ParallelStep {
        pub branches: BTreeMap<String, Steps>,
        pub need: Option<Need>,
        /// Whether to go on as soon as `need` is met.
        #[serde(default)]
        pub stop_early: bool,
        /// After this it goes on if `need` is met, and else fails.
        pub deadline: Option<Duration>,
    }),
    /// Waits for a person's yes.
    "approval" => Approval(ApprovalStep {
        pub prompt: Text,
        /// Data that the approver is shown.
        pub args: Option<Value>,
        /// Actors and groups. By default, anyone with the scope `approve`.
        #[serde(default)]
        pub approvers: Vec<String>,
        /// After this it is denied.
        pub expires: Option<Duration>,
        pub notify: Option<Endpoint>,
        /// Whether the run's own actor may approve.
        #[serde(default)]
        pub allow_self: bool,
        /// The keys of `args` that an approver may change.
        #[serde(default)]
        pub editable: Vec<String>,
    }),
    /// Ends the run.
    "return" => Return(ReturnStep {
        /// Anything but keys with values becomes the output's `content`.
        pub output: Option<Value>,
    }),
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effort {
    None,
    Low,
    Medium,
    High,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    /// The only tools that agents in the child may call, by name.
    pub tools: Option<Vec<String>>,
    pub max_iterations: Option<Number<u32>>,
    pub budget: Option<Budget>,
}
