//! An agent's tools as they are written.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Duration, Number, Text, read};
use crate::fields::Notes;
use crate::{OnDoubt, Problem};

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Tool {
    BuiltIn(BuiltIn),
    Agent(AgentTool),
    Remote(RemoteTool),
    Mcp(McpTool),
    Function(FunctionTool),
}

/// What every tool but a built-in one may say.
#[derive(Default, Deserialize)]
pub struct ToolCommon {
    pub description: Option<Text>,
    #[serde(default)]
    pub retrieval: bool,
    pub timeout: Option<Duration>,
    pub retries: Option<Number<u32>>,
    pub on_doubt: Option<OnDoubt>,
}

impl Tool {
    pub fn read(written: &Value, place: &str, notes: &Notes) -> Option<(ToolCommon, Self)> {
        let has = |key: &str| written.get(key).is_some();
        let tool = match written {
            Value::String(_) => {
                let note = |why: serde_json::Error| {
                    notes.add(Problem::new(place, super::reword(&why.to_string())))
                };
                let built_in = BuiltIn::deserialize(written).map_err(note).ok()?;
                return Some((ToolCommon::default(), Self::BuiltIn(built_in)));
            }
            _ if has("agent") => Self::Agent(read(written, place, notes)?),
            _ if has("a2a") => Self::Remote(read(written, place, notes)?),
            _ if has("mcp") => Self::Mcp(read(written, place, notes)?),
            _ => Self::Function(read(written, place, notes)?),
        };
        Some((read(written, place, notes)?, tool))
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BuiltIn {
    SpawnSubagent,
    AskUser,
    SumNumbers,
    SubtractNumbers,
    MultiplyNumbers,
    DivideNumbers,
    Power,
    SquareRoot,
}

/// As for steps, each type repeats `ToolCommon`'s keys.
macro_rules! tools {
    ($($(#[$about:meta])* $name:ident { $($fields:tt)* })*) => {$(
        $(#[$about])*
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($fields)*
            /// Tells the model what the tool is for.
            #[serde(rename = "description")]
            _description: Option<Text>,
            /// Files its calls in the evidence as retrievals.
            #[serde(default, rename = "retrieval")]
            _retrieval: bool,
            #[serde(rename = "timeout")]
            _timeout: Option<Duration>,
            /// By default none: the failure goes to the model.
            #[serde(rename = "retries")]
            _retries: Option<Number<u32>>,
            /// For a call that was sent and lost. By default, `repeat`.
            #[serde(rename = "on_doubt")]
            _on_doubt: Option<OnDoubt>,
        }
    )*};
}

tools! {
    /// A flow or workflow, called with a message.
    AgentTool {
        pub agent: String,
        /// By default, REF_agent.
        pub name: Option<String>,
    }
    /// A remote A2A agent, called with a message.
    RemoteTool {
        /// Its URL.
        pub a2a: String,
        pub name: String,
        #[serde(default)]
        pub headers: Map<String, Value>,
        pub output_schema: Option<Value>,
    }
    /// The tools of an MCP server.
    McpTool {
        /// Its URL, or the NAME of `[mcp.NAME]` in convoke.toml.
        pub mcp: String,
        #[serde(default)]
        pub headers: Map<String, Value>,
        /// The only ones to offer.
        pub only: Option<Vec<String>>,
    }
    /// A function. It needs one of `jq`, `http`, `lambda` and `worker`.
    FunctionTool {
        pub name: String,
        /// A JSON Schema that the arguments must match.
        pub input_schema: Option<Value>,
        /// A program, whose input is the arguments.
        pub jq: Option<Text>,
        pub http: Option<Request>,
        /// The name or ARN of an AWS Lambda function, whose event is the arguments.
        pub lambda: Option<String>,
        /// The queue that workers poll.
        pub worker: Option<String>,
    }
}

/// The arguments are the body, or the query of a GET, unless `{{args.NAME}}` places them.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "must be a URL, or `url` with any of `method`, `headers` and `body`"
)]
pub enum Request {
    Url(String),
    Whole {
        url: String,
        /// By default, POST.
        method: Option<String>,
        #[serde(default)]
        headers: Map<String, Value>,
        body: Option<Value>,
    },
}
