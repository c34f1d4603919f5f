//! Hands each request to the code for its kind.

use std::sync::Arc;

use async_trait::async_trait;
use convoke_calls::{Call, Executor, Failure, Outcome, Reply, Request, Secrets};
use serde_json::Value;

use crate::agent::Agents;
use crate::aws_services::AwsServices;
use crate::connections::Connections;
use crate::mcp::Mcp;
use crate::model::Models;
use crate::net::{Clients, Net, ReplyLimit};
use crate::settings::CONFINED;
use crate::{Confinement, Settings, SetupError, http, webhook};

pub struct Calls {
    clients: Clients,
    connections: Connections,
    agents: Agents,
    mcp: Mcp,
    models: Models,
    aws: AwsServices,
    confinement: Confinement,
    most_reply_bytes: Option<usize>,
}

impl Calls {
    /// Touches neither the disk nor the network.
    pub fn new(settings: Settings, secrets: Arc<dyn Secrets>) -> Result<Self, SetupError> {
        let clients = Clients::new()?;
        let models = Models::new(&settings, secrets.clone())?;
        Ok(Self {
            connections: Connections::new(
                &settings.connections,
                settings.allows_private(),
                &clients,
                &secrets,
            )?,
            clients,
            mcp: Mcp::new(settings.is_long_lived.then_some(settings.mcp), secrets.clone()),
            agents: Agents::new(settings.own, &secrets, settings.is_long_lived)?,
            models,
            aws: AwsServices::default(),
            confinement: settings.confinement,
            most_reply_bytes: settings.most_reply_bytes,
        })
    }
}

#[async_trait]
impl Executor for Calls {
    async fn call(&self, request: &Request) -> Reply {
        if !self.confinement.allows(&request.call) {
            return Reply::not_called(Failure::terminal(CONFINED));
        }
        let limit = ReplyLimit::new(request.reply_limit, self.most_reply_bytes);
        let mut net = Net::new(&self.clients, limit).within(request.trace);
        net.stays_local =
            self.confinement != Confinement::None && !matches!(request.call, Call::Model(_));
        let net = &net;
        let link = &self.connections.link(net, request);
        let done = |output: Result<Value, Failure>| {
            output.map(Outcome::Completed).map_or_else(Reply::unanswered, Reply::answered)
        };
        // Each future is boxed, so that a call in flight holds only the memory that its own kind needs.
        let Reply { outcome, spent } = match &request.call {
            Call::Model(call) => Box::pin(self.models.call(net, call, request)).await,
            Call::Agent(call) => Box::pin(self.agents.delegate(link, call, request)).await,
            Call::AgentCard(at) => {
                done(Box::pin(self.agents.card(link, at, request)).await.map_err(Failure::harmless))
            }
            Call::CancelAgent(call) => {
                done(Box::pin(self.agents.cancel(link, call, request)).await)
            }
            Call::Http(call) => {
                done(Box::pin(http::call(link, call, &request.idempotency_key)).await)
            }
            Call::ListMcpTools(server) => Box::pin(self.mcp.list_tools(link, server)).await,
            Call::CallMcpTool(call) => Box::pin(self.mcp.call_tool(link, call)).await,
            Call::McpSession(server, action) => {
                Box::pin(self.mcp.manage(link, server, action, &request.namespace)).await
            }
            Call::SqsMessage(message) => done(Box::pin(self.aws.send(message, request)).await),
            Call::Webhook(call) => {
                done(Box::pin(webhook::post(link, call, &request.idempotency_key)).await)
            }
            Call::Invoke(call) => {
                done(Box::pin(self.aws.invoke(call, &request.idempotency_key, limit)).await)
            }
            Call::BusEvent(event) => done(Box::pin(self.aws.put(event)).await),
        };
        let outcome = match link.hide_credentials(outcome) {
            Outcome::Failed(failure) => net.censor(failure).into(),
            other => other,
        };
        Reply { outcome, spent }
    }

    fn connection_price(&self, request: &Request) -> Option<f64> {
        self.connections.price(request)
    }

    fn is_scripted(&self) -> bool {
        self.models.is_scripted()
    }
}
