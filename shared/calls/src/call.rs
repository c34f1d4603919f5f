//! Every kind of request to the outside.

use crate::agent::{Address, AgentCall, CancelAgent};
use crate::event::{BusEvent, SqsMessage};
use crate::function::Invocation;
use crate::http::HttpCall;
use crate::mcp::{McpServer, McpToolCall, SessionAction};
use crate::model::ModelCall;
use crate::webhook::Webhook;

/// The large variants are boxed, since a wide FORK_JOIN holds thousands of calls at once.
pub enum Call {
    Model(Box<ModelCall>),
    Agent(Box<AgentCall>),
    AgentCard(Address),
    CancelAgent(CancelAgent),
    Http(HttpCall),
    ListMcpTools(McpServer),
    CallMcpTool(McpToolCall),
    McpSession(McpServer, SessionAction),
    SqsMessage(SqsMessage),
    Webhook(Webhook),
    BusEvent(BusEvent),
    Invoke(Invocation),
}

impl Call {
    /// The URLs that a definition chose for the call, in order of preference. Only these select a
    /// connection, and so its credential and price.
    pub fn urls(&self) -> Vec<&str> {
        match self {
            Self::Agent(call) => call.address.urls(),
            Self::AgentCard(address) | Self::CancelAgent(CancelAgent { address, .. }) => {
                address.urls()
            }
            Self::Http(call) => vec![&call.uri],
            Self::ListMcpTools(server)
            | Self::CallMcpTool(McpToolCall { server, .. })
            | Self::McpSession(server, _) => vec![&server.address],
            Self::Webhook(Webhook { url, is_callers: false, .. }) => vec![url],
            Self::Webhook(_) | Self::Model(_) | Self::SqsMessage(_) | Self::BusEvent(_) => vec![],
            Self::Invoke(_) => vec![],
        }
    }

    pub fn mcp_server(&self) -> Option<&McpServer> {
        match self {
            Self::ListMcpTools(server)
            | Self::CallMcpTool(McpToolCall { server, .. })
            | Self::McpSession(server, _) => Some(server),
            _ => None,
        }
    }

    /// As `provider/name`, if it is charged by a model's tokens.
    pub fn model(&self) -> Option<String> {
        match self {
            Self::Model(call) => Some(call.model()),
            Self::Agent(_) | Self::AgentCard(_) | Self::CancelAgent(_) => None,
            Self::Http(_) | Self::ListMcpTools(_) | Self::CallMcpTool(_) | Self::McpSession(..) => {
                None
            }
            Self::SqsMessage(_) | Self::Webhook(_) | Self::BusEvent(_) | Self::Invoke(_) => None,
        }
    }
}
