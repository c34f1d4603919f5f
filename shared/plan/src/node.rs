//! One task of a plan.

use std::sync::Arc;

use convoke_expr::Template;
use serde_json::{Value, json};

use crate::{
    Agent, Approval, CallKind, FanOut, Function, Lanes, Millis, OnQuestion, Policy, Program,
    Repeat, SecretUse, StepType, TaskKind,
};

/// A node's place in its plan. Events name nodes by reference, so this is never stored.
pub type NodeId = usize;

#[derive(Clone, Debug)]
pub struct Node {
    pub reference: String,
    pub name: String,
    pub kind: Kind,
    /// The task's inputs over its TaskDef's template.
    pub input: Template,
    /// The inputs that the TaskDef's template adds. They are kept apart when `input` comes from
    /// data or from a flow, and so cannot hold the template's references.
    pub template_defaults: Option<Template>,
    pub optional: bool,
    pub permissive: bool,
    pub async_complete: bool,
    pub start_delay: Millis,
    pub policy: Policy,
    /// What runs after this node, and after its chosen case if it is a switch. `None` at the end of
    /// the workflow, of a FORK_JOIN's branch or of a loop's body.
    pub next: Option<NodeId>,
    /// What runs instead of `next` once the last attempt has failed.
    pub on_error: Option<NodeId>,
    /// The switch, FORK_JOIN or loop that holds this node.
    pub parent: Option<NodeId>,
    /// The task as it was written.
    pub source: Arc<Value>,
    pub step: StepOptions,
    pub(crate) place: String,
}

/// What only a flow's step can say.
#[derive(Clone, Debug, Default)]
pub struct StepOptions {
    pub when: Option<Program>,
    pub undo: Option<NodeId>,
    pub is_undo: bool,
    pub written_as: Option<StepType>,
    /// `None` for Conductor's rule, by which a question is a success and a rejection is retried.
    pub on_question: Option<OnQuestion>,
}

impl Node {
    /// One with no input, links or rules.
    pub fn bare(reference: &str, kind: Kind) -> Self {
        Self {
            reference: reference.to_owned(),
            name: reference.to_owned(),
            input: Template::parse(&json!({})),
            template_defaults: None,
            optional: false,
            permissive: false,
            async_complete: false,
            start_delay: 0,
            policy: Policy::without_task_def(&kind, false),
            kind,
            next: None,
            on_error: None,
            parent: None,
            source: Arc::default(),
            step: StepOptions::default(),
            place: String::new(),
        }
    }
}

/// The nodes that make up a non-empty list of tasks, those nested in them included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub first: NodeId,
    /// The list's own last task.
    pub last: NodeId,
    pub(crate) end: NodeId,
}

impl Branch {
    pub fn nodes(self) -> std::ops::Range<NodeId> {
        self.first..self.end
    }
}

/// What a node does, with all that its definition says about that.
#[derive(Clone, Debug)]
pub enum Kind {
    Call(CallKind),
    Event {
        sink: Template,
    },
    Simple,
    Wait,
    Human,
    Jq,
    Inline,
    Lambda,
    Noop,
    SetVariable,
    Terminate,
    Switch(Switch),
    ForkJoin(Vec<Branch>),
    ForkJoinDynamic,
    Join(Members),
    ExclusiveJoin(Vec<NodeId>),
    Loop(Loop),
    /// `subWorkflowParam`, less a definition written in place, which is no template.
    SubWorkflow(Template),
    StartWorkflow,
    /// Holds the name of the input that names the task to run.
    Dynamic(String),
    AgentLoop(Box<Agent>),
    Function(Function),
    /// A tool call that is not run.
    RefusedCall,
    Approval(Approval),
    /// Each branch's name and first step.
    Parallel(Vec<(String, NodeId)>),
    /// A flow's switch, which chooses by the input `value`.
    Goto(Goto),
    /// Ends the run with its input as the output.
    Return,
    /// A flow's `jq` step.
    Program(Program),
    Repeat(Repeat),
    FanOut(FanOut),
    /// This and the next are lanes, each with its first step.
    Item(NodeId),
    Branch(NodeId),
    /// Has a child run undo its steps. No plan lists it.
    UndoChild,
}

impl Kind {
    /// The kind as the log stores it.
    pub fn task_kind(&self) -> TaskKind {
        match self {
            Self::Call(kind) => TaskKind::Call(*kind),
            Self::Event { .. } => TaskKind::Event,
            Self::Simple => TaskKind::Simple,
            Self::Wait => TaskKind::Wait,
            Self::Human => TaskKind::Human,
            Self::Jq | Self::Program(_) => TaskKind::Jq,
            Self::Inline => TaskKind::Inline,
            Self::Lambda => TaskKind::Lambda,
            Self::Noop => TaskKind::Noop,
            Self::SetVariable => TaskKind::SetVariable,
            Self::Terminate => TaskKind::Terminate,
            Self::Switch(Switch { is_decision: true, .. }) => TaskKind::Decision,
            Self::Switch(_) | Self::Goto(_) => TaskKind::Switch,
            Self::ForkJoin(_) | Self::ForkJoinDynamic => TaskKind::ForkJoin,
            Self::Join(_) => TaskKind::Join,
            Self::ExclusiveJoin(_) => TaskKind::ExclusiveJoin,
            Self::Loop(_) => TaskKind::DoWhile,
            Self::SubWorkflow(_) => TaskKind::SubWorkflow,
            Self::StartWorkflow => TaskKind::StartWorkflow,
            Self::Dynamic(_) => TaskKind::Dynamic,
            Self::AgentLoop(_) => TaskKind::AgentLoop,
            Self::Function(_) | Self::RefusedCall => TaskKind::Function,
            Self::Approval(_) => TaskKind::Approval,
            Self::Parallel(_) => TaskKind::Parallel,
            Self::Return => TaskKind::Return,
            Self::Repeat(_) => TaskKind::Loop,
            Self::FanOut(FanOut { lanes: Lanes::Items { .. }, .. }) => TaskKind::ForEach,
            Self::FanOut(FanOut { lanes: Lanes::Branches(_), .. }) => TaskKind::Quorum,
            Self::Item(_) => TaskKind::Item,
            Self::Branch(_) => TaskKind::Branch,
            Self::UndoChild => TaskKind::UndoChild,
        }
    }

    /// The name and the first step of each list of steps that a flow's step holds.
    pub(crate) fn bodies(&self) -> Vec<(&str, NodeId)> {
        match self {
            Self::Parallel(branches) => branches.iter().map(|(name, id)| (&**name, *id)).collect(),
            Self::FanOut(it) => {
                it.lanes.written().iter().map(|it| (&*it.name, it.first_step)).collect()
            }
            Self::Repeat(it) => vec![("", it.first_step)],
            _ => Vec::new(),
        }
    }

    /// Such a task fails only when it cannot tell what to run next, which ends the run even if the
    /// task is optional.
    pub fn failure_is_fatal(&self) -> bool {
        matches!(
            self,
            Self::ForkJoinDynamic
                | Self::Dynamic(_)
                | Self::Switch(Switch { is_decision: true, .. })
        )
    }

    /// False for an agent of this deployment, whose run would store the input, secrets included.
    pub(crate) fn may_send_secrets(&self, input: &Value) -> bool {
        let is_local = matches!(self, Self::Call(CallKind::Agent)) && names_local_agent(input);
        self.task_kind().traits().secrets == SecretUse::Sent && !is_local
    }
}

/// Whether an AGENT task's input names a registered workflow as the agent.
pub fn names_local_agent(input: &Value) -> bool {
    input["agentType"].as_str().is_some_and(|name| name.trim().eq_ignore_ascii_case("conductor"))
}

#[derive(Clone, Debug)]
pub struct Goto {
    pub cases: Vec<(String, NodeId)>,
    pub default: Option<NodeId>,
}

#[derive(Clone, Debug)]
pub struct Switch {
    pub selector: Selector,
    pub cases: Vec<(String, Option<Branch>)>,
    pub default: Option<Branch>,
    /// DECISION, the older spelling, which differs in its output and in empty cases.
    pub is_decision: bool,
}

impl Switch {
    pub fn branch_for(&self, case: &str) -> Option<Branch> {
        match self.cases.iter().find(|(key, _)| key == case) {
            Some((_, None)) if self.is_decision => self.default,
            Some((_, branch)) => *branch,
            None => self.default,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Selector {
    Input(String),
    Script(String),
}

#[derive(Clone, Debug)]
pub enum Members {
    Listed(Vec<NodeId>),
    /// The tasks that this FORK_JOIN_DYNAMIC made.
    Forked(NodeId),
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub body: Branch,
    pub condition: Option<String>,
    /// The list to go over, if the `items` field gives one.
    pub items: Option<Template>,
    /// Whether the condition may look at earlier passes in the loop's output.
    pub reads_history: bool,
}
