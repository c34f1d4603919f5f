//! An agent step: the model that it asks, and the tools that the model may call.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{Budget, Node, Schema};

#[derive(Clone, Debug)]
pub struct Agent {
    /// What every turn runs: a `CallKind::Model` node.
    pub turn: Node,
    pub tools: Vec<Tool>,
    pub max_iterations: u32,
    /// The only refs that `spawn_subagent` may name, if the step lists any.
    pub flows: Vec<String>,
    pub presets: BTreeMap<String, Preset>,
    /// The `RefusedCall` node that records a tool call which is not run.
    pub refused: Node,
}

/// One entry of the allowlist.
#[derive(Clone, Debug)]
pub struct Tool {
    pub source: ToolSource,
    /// As the model sees it. Empty for `Mcp`, whose server names its tools.
    pub name: String,
    pub description: Option<String>,
    /// What the arguments must match. `None` for `Mcp`.
    pub schema: Option<Schema>,
    pub is_retrieval: bool,
    /// What a call runs.
    pub node: Node,
    /// What runs once, before the first turn, to learn what the other side offers.
    pub discovery: Option<Node>,
}

/// How a call's arguments become the input of the tool's node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolSource {
    Spawn,
    /// Holds the child's ref.
    Flow(String),
    /// The node's input gains `text`.
    A2a,
    /// The node's input gains `method` and `arguments`. With `only`, other tools are not offered.
    Mcp {
        only: Option<Vec<String>>,
    },
    /// The node's input may read `{{args.NAME}}`. The arguments are the body unless one is written.
    /// For a method that has no body, those that are not `placed` are the query.
    Http {
        placed: Vec<String>,
    },
    /// The node's input gains `payload`.
    Lambda,
    /// `ask_user`.
    Ask,
    /// The arguments are the whole input: a jq function, arithmetic, or a worker's task.
    Function,
    /// A worker's task, which also gets the agent's context. `task_def` is what the tool says of retries.
    SdkWorker {
        task_def: Map<String, Value>,
    },
    /// A child whose definition is in the node, called with `{request}`.
    SdkAgent {
        name: String,
        handoff: Option<Handoff>,
    },
}

/// A child that takes the request over, with its files and the agent's context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handoff {
    pub sees_history: bool,
    /// Its answer is the agent's.
    pub is_final: bool,
}

/// An `agent_type`. It can only narrow what a child may do.
#[derive(Clone, Debug, Default)]
pub struct Preset {
    pub tools: Option<Vec<String>>,
    pub max_iterations: Option<u32>,
    pub budget: Budget,
}

/// A tool that the engine computes itself.
#[derive(Clone, Debug)]
pub enum Function {
    Jq(String),
    Arithmetic(Operation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Sum,
    Subtract,
    Multiply,
    Divide,
    Power,
    SquareRoot,
}
