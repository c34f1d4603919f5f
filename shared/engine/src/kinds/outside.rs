//! The call that a task's input makes.

use convoke_calls::Failure;
use convoke_calls::agent::{Action, Address, AgentCall, CancelAgent};
use convoke_calls::event::SqsMessage;
use convoke_calls::function::Invocation;
use convoke_calls::http::HttpCall;
use convoke_calls::json::overlay;
use convoke_calls::mcp::{McpServer, McpToolCall, SessionAction};
use convoke_calls::model::conductor;
use convoke_calls::{Call, Input};
use convoke_expr::SecretSite;
use convoke_plan::{CallKind, Plan, TaskKind};
use serde_json::Value;

use crate::state::{Intent, Json, Run, Task};

/// A call whose secrets are yet to be filled in. It borrows nothing, so the run need not stay locked.
pub struct Draft {
    pub input: Json,
    pub secrets: Vec<SecretSite>,
    read: Reader,
}

type Reader = Box<dyn FnOnce(Input) -> Result<Call, Failure> + Send + Sync>;

impl Draft {
    pub fn new(
        input: Json,
        secrets: Vec<SecretSite>,
        read: impl FnOnce(Input) -> Result<Call, Failure> + Send + Sync + 'static,
    ) -> Self {
        Self { input, secrets, read: Box::new(read) }
    }

    /// `filled` is `input` with its secrets.
    pub fn finish(self, filled: &Value) -> Result<Call, Failure> {
        (self.read)(Input(filled))
    }
}

impl Run {
    /// `intent` matters only to a delegation or an MCP task, which make more than one call.
    pub fn draft(&self, plan: &Plan, task: &Task, intent: &Intent) -> Draft {
        let read: Reader = match task.kind() {
            TaskKind::Call(kind) => self.reader(plan, task, kind, intent),
            TaskKind::Event => Box::new(|input| SqsMessage::read(input).map(Call::SqsMessage)),
            other => {
                let why = format!("a {} task calls nothing outside", other.name());
                Box::new(|_| Err(Failure::terminal(why)))
            }
        };
        Draft { input: task.spec.input.clone(), secrets: task.spec.secrets.clone(), read }
    }

    fn reader(&self, plan: &Plan, task: &Task, kind: CallKind, intent: &Intent) -> Reader {
        let metadata =
            || self.node(plan, task).map(|it| it.source["metadata"].clone()).unwrap_or_default();
        let is_step =
            plan.is_flow && self.node(plan, task).is_ok_and(|it| it.step.written_as.is_some());
        let model = |call| Call::Model(Box::new(call));
        match kind {
            CallKind::Agent => {
                let (metadata, id) = (metadata(), self.message_id(task));
                let remote = task.delegation.as_ref().and_then(|it| it.remote.clone());
                let answer = task.delegation.as_ref().and_then(|it| it.answer.clone());
                let intent = intent.clone();
                Box::new(move |input| {
                    let remote =
                        remote.ok_or_else(|| Failure::terminal("no remote task was recorded"));
                    let action = match intent {
                        Intent::Poll { .. } => Action::Poll { remote: remote? },
                        Intent::Cancel => Action::Cancel { remote: remote? },
                        _ if let Some(answer) = answer => {
                            Action::send_step(Input(&overlay(input.0, &answer)), &id)?
                        }
                        _ if is_step => Action::send_step(input, &id)?,
                        _ => Action::send(input, &id)?,
                    };
                    Ok(Call::Agent(Box::new(AgentCall::read(input, &metadata, action)?)))
                })
            }
            CallKind::AgentCard => {
                let metadata = metadata();
                Box::new(move |input| Address::read(input, &metadata).map(Call::AgentCard))
            }
            CallKind::CancelAgent => {
                let metadata = metadata();
                Box::new(move |input| CancelAgent::read(input, &metadata).map(Call::CancelAgent))
            }
            CallKind::ChatComplete => {
                let history = self.chat_history(task);
                Box::new(move |input| conductor::read_chat(input, &history).map(model))
            }
            CallKind::TextComplete => Box::new(move |input| conductor::read_text(input).map(model)),
            CallKind::Model => {
                let call = self.model_request(plan, task).into_call();
                Box::new(move |_| call.map(model))
            }
            CallKind::Http if is_step => {
                Box::new(|input| HttpCall::read_step(input).map(Call::Http))
            }
            CallKind::Http if plan.is_flow => {
                let around = self.frames_from(task.spec.frame).map(|(owner, _)| &self.tasks[owner]);
                let has_timeout = around.chain([task]).any(|it| it.spec.timeouts.attempt.is_some());
                Box::new(move |input| HttpCall::read_in_flow(input, has_timeout).map(Call::Http))
            }
            CallKind::Http => Box::new(|input| HttpCall::read(input).map(Call::Http)),
            CallKind::ListMcpTools | CallKind::CallMcpTool
                if matches!(intent, Intent::EndMcpSession { .. }) =>
            {
                Box::new(|input| Ok(Call::McpSession(McpServer::read(input)?, SessionAction::End)))
            }
            CallKind::Invoke => Box::new(|input| Invocation::read(input).map(Call::Invoke)),
            CallKind::ListMcpTools => {
                Box::new(|input| McpServer::read(input).map(Call::ListMcpTools))
            }
            CallKind::CallMcpTool => {
                Box::new(|input| McpToolCall::read(input).map(Call::CallMcpTool))
            }
        }
    }

    /// What the task asks, as hooks and replays see it: its input, or a flow's whole model request.
    pub fn request_of(&self, plan: &Plan, task: &Task) -> Value {
        match task.kind() {
            TaskKind::Call(CallKind::Model) => self.model_request(plan, task).to_json(),
            _ => (*task.spec.input).clone(),
        }
    }
}
