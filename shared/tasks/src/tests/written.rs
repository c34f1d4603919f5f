//! Requests as a definition writes them, so that each test also goes through the reading of its input.

use std::borrow::Cow;

use convoke_calls::agent::{self, Address, AgentCall, CancelAgent};
use convoke_calls::event::SqsMessage;
use convoke_calls::http::HttpCall;
use convoke_calls::json::{as_text, items};
use convoke_calls::mcp::{McpServer, McpToolCall};
use convoke_calls::model::conductor::{History, read_chat, read_text};
use convoke_calls::model::flow::{Entry, FlowRequest, OfferedTool, Purpose};
use convoke_calls::webhook::Webhook;
use convoke_calls::{Call, Input, RunId, TaskId};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallKind {
    Agent,
    AgentCard,
    CancelAgent,
    ChatComplete,
    TextComplete,
    Model,
    Http,
    Webhook,
    Push,
    ListMcpTools,
    CallMcpTool,
    Event,
}

#[derive(Clone)]
pub enum Action {
    Send,
    Poll { remote: String },
    Cancel { remote: String },
}

#[derive(Clone)]
pub struct Request {
    pub kind: CallKind,
    pub action: Action,
    pub input: Value,
    pub metadata: Value,
    pub history: Vec<Value>,
    pub task: TaskId,
    pub namespace: &'static str,
    pub idempotency_key: String,
    pub time_left: Duration,
}

pub fn request(kind: CallKind, input: Value) -> Request {
    Request {
        kind,
        action: Action::Send,
        input,
        metadata: Value::Null,
        history: Vec::new(),
        task: TaskId { run: RunId::derive(&["test"]), task: 4 },
        namespace: "default",
        idempotency_key: "once-1".into(),
        time_left: Duration::from_secs(60),
    }
}

impl Request {
    pub fn read(self) -> Result<convoke_calls::Request, Failure> {
        let (input, metadata) = (Input(&self.input), &self.metadata);
        let webhook = || Webhook::read(input, self.input["body"].clone());
        let call = match self.kind {
            CallKind::Agent => {
                let action = match self.action {
                    Action::Send => agent::Action::send(input, "message-1")?,
                    Action::Poll { remote } => agent::Action::Poll { remote },
                    Action::Cancel { remote } => agent::Action::Cancel { remote },
                };
                Call::Agent(AgentCall::read(input, metadata, action)?.into())
            }
            CallKind::AgentCard => Call::AgentCard(Address::read(input, metadata)?),
            CallKind::CancelAgent => Call::CancelAgent(CancelAgent::read(input, metadata)?),
            CallKind::ChatComplete => {
                let history = History { later: self.history, ..History::default() };
                Call::Model(read_chat(input, &history)?.into())
            }
            CallKind::TextComplete => Call::Model(read_text(input)?.into()),
            CallKind::Model => Call::Model(flow_request(input).into_call()?.into()),
            CallKind::Http => Call::Http(HttpCall::read(input)?),
            CallKind::Webhook => Call::Webhook(webhook()?),
            CallKind::Push => Call::Webhook(Webhook {
                is_callers: true,
                is_public_only: input.flag("publicOnly")?,
                ..webhook()?
            }),
            CallKind::ListMcpTools => Call::ListMcpTools(McpServer::read(input)?),
            CallKind::CallMcpTool => Call::CallMcpTool(McpToolCall::read(input)?),
            CallKind::Event => Call::SqsMessage(SqsMessage::read(input)?),
        };
        Ok(convoke_calls::Request {
            call,
            task: self.task,
            namespace: self.namespace.parse().unwrap(),
            idempotency_key: self.idempotency_key,
            started: STARTED,
            trace: None,
            live: None,
            time_left: self.time_left,
            reply_limit: 10_000,
        })
    }
}

fn flow_request(input: Input<'_>) -> FlowRequest<'_> {
    let tool = |it: &Value| OfferedTool {
        name: as_text(&it["name"]),
        description: None,
        schema: it["input_schema"].clone(),
    };
    FlowRequest {
        input,
        purpose: Purpose::Turn {
            cache_key: Some("key".into()),
            may_correct: input.0["may_correct"] == true,
        },
        system: input.text("system"),
        transcript: items(&input.0["messages"])
            .iter()
            .map(Cow::Borrowed)
            .map(Entry::Given)
            .collect(),
        tools: items(&input.0["tools"]).iter().map(tool).collect(),
    }
}
