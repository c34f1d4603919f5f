//! The MCP client, over streamable HTTP and stdio.
//!
//! It holds no session with an HTTP server: each call brings one, which another process may have
//! opened. The official library cannot take a session up in that way.

mod client;
mod headers;
mod http;
mod process;
mod rpc;
mod stdio;

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_calls::mcp::{
    McpServer, McpToolCall, SESSION_GONE, SessionAction, StdioServer, call_output, list_output,
};
use convoke_calls::{Namespace, Outcome, Reply, Secrets};
use serde_json::{Value, json};

use self::client::{Client, Transport};
use self::http::Endpoint;
use self::rpc::Fault;
use self::stdio::StdioServers;
use crate::connections::Link;

pub(crate) struct Mcp {
    stdio: StdioServers,
}

impl Mcp {
    /// `listed` is `None` where no child process can be kept.
    pub fn new(listed: Option<BTreeMap<String, StdioServer>>, secrets: Arc<dyn Secrets>) -> Self {
        Self { stdio: StdioServers::new(listed, secrets) }
    }

    pub async fn list_tools(&self, link: &Link<'_>, server: &McpServer) -> Reply {
        let client = match self.client(link, server) {
            Ok(client) => client,
            Err(fault) => return reply(Err(fault)),
        };
        let listed = client.tools().await.map(|tools| list_output(tools, &server.session));
        let listed = listed.map_err(|fault| match fault {
            Fault::Refused(_, failure) => failure.harmless().into(),
            Fault::Failed(failure) => failure.harmless().into(),
            Fault::SessionGone => fault,
        });
        client.transport.without_secrets(reply(listed))
    }

    pub async fn call_tool(&self, link: &Link<'_>, call: &McpToolCall) -> Reply {
        let client = match self.client(link, &call.server) {
            Ok(client) => client,
            Err(fault) => return reply(Err(fault)),
        };
        let called = client.call(call).await.map(|result| call_output(&result));
        client.transport.without_secrets(reply(called))
    }

    pub async fn manage(
        &self,
        link: &Link<'_>,
        server: &McpServer,
        action: &SessionAction,
        namespace: &Namespace,
    ) -> Reply {
        let done = match action {
            SessionAction::Open => return self.open(link, server, namespace).await,
            SessionAction::Cancel(id) => {
                async { self.client(link, server)?.cancel(*id).await }.await
            }
            SessionAction::End => self.end(link, server).await,
        };
        reply(done.map(|()| Value::Null))
    }

    async fn open(&self, link: &Link<'_>, server: &McpServer, namespace: &Namespace) -> Reply {
        let transport = match StdioServer::is_name(&server.address) {
            true => self
                .stdio
                .start(server, namespace, link.net.reply_limit.bytes)
                .await
                .map(Transport::Stdio),
            false => Endpoint::new(link, server).map(Transport::Http),
        };
        let mut client = match transport {
            Ok(transport) => {
                Client::new(transport, server.session.clone(), link.net.reply_limit.bytes)
            }
            Err(failure) => return Reply::not_called(failure),
        };
        let opened = client.shake_hands().await;
        if let (Ok(()), Transport::Stdio(process)) = (&opened, &client.transport) {
            client.session.id = Some(self.stdio.keep(process.clone()));
        }
        client.transport.without_secrets(reply(opened.map(|()| json!(client.session))))
    }

    async fn end(&self, link: &Link<'_>, server: &McpServer) -> Result<(), Fault> {
        match &server.session.id {
            None => {}
            Some(id) if StdioServer::is_name(&server.address) => self.stdio.stop(id),
            Some(_) => Endpoint::new(link, server)?.end(&server.session).await?,
        }
        Ok(())
    }

    fn client<'a>(&self, link: &'a Link<'a>, server: &McpServer) -> Result<Client<'a>, Fault> {
        let transport = match StdioServer::is_name(&server.address) {
            true => Transport::Stdio(self.stdio.find(&server.session).ok_or(Fault::SessionGone)?),
            false => Transport::Http(Endpoint::new(link, server)?),
        };
        Ok(Client::new(transport, server.session.clone(), link.net.reply_limit.bytes))
    }
}

fn reply(result: Result<Value, Fault>) -> Reply {
    match result {
        Ok(output) => Reply::answered(Outcome::Completed(output)),
        Err(Fault::SessionGone) => Reply::not_called(SESSION_GONE),
        Err(Fault::Refused(_, failure)) => Reply::unanswered(*failure),
        Err(Fault::Failed(failure)) => Reply::unanswered(failure),
    }
}
