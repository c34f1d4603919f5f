//! The kinds of task, and the one table of what each is.

use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator};

use crate::Act;

/// It is stored with every attempt, so add variants freely, but never rename one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskKind {
    /// A task for a worker that polls, whatever its name.
    #[default]
    Simple,
    Event,
    Wait,
    Human,
    Jq,
    Inline,
    Lambda,
    Noop,
    SetVariable,
    Terminate,
    /// Conductor's, or a flow's.
    Switch,
    Decision,
    /// FORK_JOIN or FORK_JOIN_DYNAMIC.
    ForkJoin,
    Join,
    ExclusiveJoin,
    DoWhile,
    SubWorkflow,
    StartWorkflow,
    /// A DYNAMIC task that chose nothing. One that did has the kind that it chose.
    Dynamic,
    AgentLoop,
    /// An agent's tool call that the engine computed or refused.
    Function,
    Approval,
    Parallel,
    Return,
    /// A flow's.
    Loop,
    ForEach,
    /// One item of a `for_each`, which holds its steps.
    Item,
    /// A parallel step with `need`, `stop_early` or `deadline`.
    Quorum,
    /// One branch of that.
    Branch,
    UndoChild,
    #[serde(untagged)]
    Call(CallKind),
}

/// The kinds whose whole work is to call the outside with their input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumIter)]
#[serde(rename_all = "snake_case")]
pub enum CallKind {
    Agent,
    AgentCard,
    CancelAgent,
    ChatComplete,
    TextComplete,
    /// A flow's model call: an `llm_call` step, or one turn of an agent.
    Model,
    Http,
    ListMcpTools,
    CallMcpTool,
    /// A flow's call of a Lambda function.
    Invoke,
}

#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// For display only.
    pub name: &'static str,
    pub form: Form,
    pub payment: Payment,
    /// The hooks that apply to it, besides those on `tool_call` when an agent calls it.
    pub hook: Option<Act>,
    /// Its retries when it has no TaskDef.
    pub retries: Retries,
    pub secrets: SecretUse,
    pub fork: OnFork,
    pub replay: OnReplay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// One request to the outside, and its reply.
    Request,
    /// Work that is handed to an agent or a child run, and followed until it ends.
    Delegation,
    /// Work that a worker polls for.
    Polled,
    /// Any other task that neither contains nor routes other tasks.
    Plain,
    /// Chooses or repeats other tasks.
    Routing,
    /// Waits for other tasks.
    Joining,
    /// Holds other tasks. It fails when one of them does, and they end when it does.
    Scope,
}

/// A paid call is charged to every budget above it, and keeps its input over its attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payment {
    Free,
    /// At the price of the model that the call names.
    ByToken,
    /// At the price of the connection that the call goes through, if it has one.
    ByCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retries {
    Never,
    /// Three, a few seconds apart.
    Quick,
    /// Those of a TaskDef that says nothing.
    Standard,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretUse {
    /// Its input goes only to the outside, so it may hold secrets.
    Sent,
    /// Its input is stored or computed on.
    Barred,
}

/// What a fork of a run does with such a task of the original.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFork {
    Reuse,
    /// It only collects results or ends the run, so it runs again.
    Redo,
    /// It makes the same passes again, whose tasks are reused one by one.
    RepeatPasses,
    /// An approval held only for the original run, so it is asked for again.
    AskAgain,
}

/// What a replay does with such a task, if the recorded run had itself reused it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnReplay {
    /// Builds its input again, so that an edit shows.
    Check,
    Take,
}

impl TaskKind {
    #[rustfmt::skip]
    pub const fn traits(self) -> Traits {
        use {CallKind::*, Form::*, OnFork::*, OnReplay::*, Payment::*, Retries::*, SecretUse::*};
        let (task, model, spawn) = (Some(Act::Task), Some(Act::ModelCall), Some(Act::Spawn));
        let (name, form, payment, hook, retries, secrets, fork, replay) = match self {
            Self::Call(Agent)        => ("AGENT",             Delegation, ByCall,  task,  Quick,    Sent,   Reuse,        Check),
            Self::Call(AgentCard)    => ("GET_AGENT_CARD",    Request,    Free,    task,  Never,    Sent,   Reuse,        Check),
            Self::Call(CancelAgent)  => ("CANCEL_AGENT",      Request,    Free,    task,  Never,    Sent,   Reuse,        Check),
            Self::Call(ChatComplete) => ("LLM_CHAT_COMPLETE", Request,    ByToken, model, Quick,    Sent,   Reuse,        Check),
            Self::Call(TextComplete) => ("LLM_TEXT_COMPLETE", Request,    ByToken, model, Quick,    Sent,   Reuse,        Check),
            Self::Call(Model)        => ("MODEL_CALL",        Request,    ByToken, model, Quick,    Sent,   Reuse,        Check),
            Self::Call(Http)         => ("HTTP",              Request,    Free,    task,  Never,    Sent,   Reuse,        Check),
            Self::Call(ListMcpTools) => ("LIST_MCP_TOOLS",    Request,    Free,    task,  Quick,    Sent,   Reuse,        Check),
            Self::Call(CallMcpTool)  => ("CALL_MCP_TOOL",     Request,    Free,    task,  Quick,    Sent,   Reuse,        Check),
            Self::Call(Invoke)       => ("INVOKE_LAMBDA",     Request,    Free,    task,  Never,    Sent,   Reuse,        Check),
            Self::Simple             => ("SIMPLE",            Polled,     Free,    task,  Standard, Sent,   Reuse,        Check),
            Self::SubWorkflow        => ("SUB_WORKFLOW",      Delegation, Free,    spawn, Never,    Barred, Reuse,        Check),
            Self::StartWorkflow      => ("START_WORKFLOW",    Plain,      Free,    spawn, Never,    Barred, Reuse,        Take),
            Self::Event              => ("EVENT",             Plain,      Free,    task,  Never,    Barred, Reuse,        Take),
            Self::Wait               => ("WAIT",              Plain,      Free,    None,  Never,    Barred, Reuse,        Take),
            Self::Human              => ("HUMAN",             Plain,      Free,    None,  Never,    Barred, Reuse,        Take),
            Self::Approval           => ("APPROVAL",          Plain,      Free,    None,  Never,    Barred, AskAgain,     Take),
            Self::Jq                 => ("JSON_JQ_TRANSFORM", Plain,      Free,    None,  Never,    Barred, Reuse,        Check),
            Self::Inline             => ("INLINE",            Plain,      Free,    None,  Never,    Barred, Reuse,        Check),
            Self::Lambda             => ("LAMBDA",            Plain,      Free,    None,  Never,    Barred, Reuse,        Check),
            Self::Function           => ("FUNCTION",          Plain,      Free,    None,  Never,    Barred, Reuse,        Take),
            Self::Noop               => ("NOOP",              Plain,      Free,    None,  Never,    Barred, Reuse,        Take),
            Self::SetVariable        => ("SET_VARIABLE",      Plain,      Free,    None,  Never,    Barred, Reuse,        Take),
            Self::Dynamic            => ("DYNAMIC",           Plain,      Free,    None,  Never,    Sent,   Reuse,        Take),
            Self::Terminate          => ("TERMINATE",         Plain,      Free,    None,  Never,    Barred, Redo,         Take),
            Self::Return             => ("RETURN",            Plain,      Free,    None,  Never,    Barred, Redo,         Take),
            Self::Switch             => ("SWITCH",            Routing,    Free,    None,  Never,    Barred, Reuse,        Take),
            Self::Decision           => ("DECISION",          Routing,    Free,    None,  Never,    Barred, Reuse,        Take),
            Self::ForkJoin           => ("FORK",              Routing,    Free,    None,  Never,    Barred, Reuse,        Take),
            Self::DoWhile            => ("DO_WHILE",          Routing,    Free,    None,  Never,    Barred, RepeatPasses, Take),
            Self::Join               => ("JOIN",              Joining,    Free,    None,  Never,    Barred, Redo,         Take),
            Self::ExclusiveJoin      => ("EXCLUSIVE_JOIN",    Joining,    Free,    None,  Never,    Barred, Redo,         Take),
            Self::AgentLoop          => ("AGENT_LOOP",        Scope,      Free,    None,  Never,    Barred, Reuse,        Take),
            Self::Parallel           => ("PARALLEL",          Scope,      Free,    None,  Never,    Barred, Redo,         Take),
            Self::Loop               => ("LOOP",              Scope,      Free,    None,  Never,    Barred, RepeatPasses, Take),
            Self::ForEach            => ("FOR_EACH",          Scope,      Free,    None,  Never,    Barred, RepeatPasses, Take),
            Self::Quorum             => ("PARALLEL",          Scope,      Free,    None,  Never,    Barred, Redo,         Take),
            Self::Item               => ("ITEM",              Scope,      Free,    None,  Never,    Barred, Redo,         Take),
            Self::Branch             => ("BRANCH",            Scope,      Free,    None,  Never,    Barred, Redo,         Take),
            Self::UndoChild          => ("UNDO_CHILD",        Plain,      Free,    None,  Never,    Barred, Redo,         Take),
        };
        Traits { name, form, payment, hook, retries, secrets, fork, replay }
    }

    pub const fn name(self) -> &'static str {
        self.traits().name
    }

    pub const fn form(self) -> Form {
        self.traits().form
    }

    pub fn is_fan_out(self) -> bool {
        matches!(self, Self::ForEach | Self::Quorum)
    }

    pub fn is_lane(self) -> bool {
        matches!(self, Self::Item | Self::Branch)
    }

    /// Such a task only routes others. It is never retried, and no task made at run time can be one.
    pub fn is_structure(self) -> bool {
        matches!(self.form(), Form::Routing | Form::Joining | Form::Scope)
    }
}

impl CallKind {
    /// Those that a definition can name as a task's type.
    pub(crate) fn written() -> impl Iterator<Item = Self> {
        Self::iter().filter(|kind| !matches!(kind, Self::Model | Self::Invoke))
    }
}
