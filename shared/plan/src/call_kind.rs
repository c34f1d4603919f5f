//! The kinds of task that a worker carries out by calling the outside world.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallKind {
    Agent,
    AgentCard,
    CancelAgent,
    ChatComplete,
    TextComplete,
    Http,
    ListMcpTools,
    CallMcpTool,
    Event,
}
