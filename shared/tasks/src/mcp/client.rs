//! The protocol, whatever the transport.

use std::sync::Arc;
use std::time::Duration;

use convoke_calls::json::{as_text, items, object};
use convoke_calls::mcp::{McpSession, McpToolCall, new_request_id};
use convoke_calls::{Failure, Reply};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::headers;
use super::http::Endpoint;
use super::process::Process;
use super::rpc::{self, Fault};

/// The versions that begin with `initialize` and may have sessions, newest first.
const WITH_HANDSHAKE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// In this version every request stands alone.
const WITHOUT_HANDSHAKE: &str = "2026-07-28";
const HEADER_MISMATCH: i64 = -32020;
const MOST_PAGES: usize = 1000;
/// How often, and how soon, a call is repeated for a server that wants only its own state back.
const MOST_ROUNDS: usize = 10;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// A launcher such as `uvx` may first have to download the server.
const LONGEST_START: Duration = Duration::from_secs(120);

pub(super) enum Transport<'a> {
    Http(Endpoint<'a>),
    Stdio(Arc<Process>),
}

impl Transport<'_> {
    /// A child process may echo the secrets in its environment.
    pub fn without_secrets(&self, mut reply: Reply) -> Reply {
        if let Self::Stdio(process) = self {
            process.secrets.hide_in(&mut reply.outcome);
        }
        reply
    }

    fn server(&self) -> String {
        match self {
            Self::Http(endpoint) => endpoint.server(),
            Self::Stdio(process) => process.server.clone(),
        }
    }
}

pub(super) struct Client<'a> {
    pub transport: Transport<'a>,
    pub session: McpSession,
    reply_limit: usize,
}

impl<'a> Client<'a> {
    pub fn new(transport: Transport<'a>, session: McpSession, reply_limit: usize) -> Self {
        Self { transport, session, reply_limit }
    }

    pub async fn shake_hands(&mut self) -> Result<(), Fault> {
        let Transport::Stdio(process) = &self.transport else { return self.negotiate().await };
        let process = process.clone();
        tokio::time::timeout(LONGEST_START, self.negotiate()).await.unwrap_or_else(|_| {
            let what = format!("did not answer within {} s", LONGEST_START.as_secs());
            Err(process.failure(&what).into())
        })
    }

    /// A server that has both kinds of version keeps state only in the older, so that comes first.
    async fn negotiate(&mut self) -> Result<(), Fault> {
        let refusal = match self.initialize().await {
            Err(Fault::Refused(_, refusal)) => *refusal,
            done => return done,
        };
        self.session = McpSession { version: WITHOUT_HANDSHAKE.to_owned(), ..Default::default() };
        match self.request("server/discover", json!({})).await {
            Ok(found) if items(&found["supportedVersions"]).contains(&WITHOUT_HANDSHAKE.into()) => {
                self.session.instructions = instructions(&found);
                Ok(())
            }
            _ => Err(Fault::Failed(match &self.transport {
                Transport::Http(endpoint) => endpoint.old_transport().await.unwrap_or(refusal),
                Transport::Stdio(_) => refusal,
            })),
        }
    }

    async fn initialize(&mut self) -> Result<(), Fault> {
        let params =
            json!({"protocolVersion": WITH_HANDSHAKE[0], "capabilities": {}, "clientInfo": info()});
        let (result, id) =
            self.exchange(new_request_id(), "initialize", params, &Value::Null).await?;
        let version = as_text(&result["protocolVersion"]);
        if !WITH_HANDSHAKE.contains(&version.as_str()) && version != WITHOUT_HANDSHAKE {
            return Err(Fault::Failed(Failure::terminal(format!(
                "{} wants version {version} of the protocol; those known here are \
                 {WITHOUT_HANDSHAKE}, {}",
                self.transport.server(),
                WITH_HANDSHAKE.join(", ")
            ))));
        }
        self.session = McpSession { id, version, instructions: instructions(&result) };
        self.notify("notifications/initialized", Value::Null).await
    }

    pub async fn tools(&self) -> Result<Vec<Value>, Fault> {
        let (mut tools, mut size, mut cursor) = (Vec::new(), 0, Value::Null);
        for _ in 0..MOST_PAGES {
            let mut page = self.request("tools/list", object([("cursor", cursor)])).await?;
            size += page["tools"].to_string().len();
            if size > self.reply_limit {
                return Err(self.too_many_tools(self.reply_limit, "bytes"));
            }
            tools.extend_from_slice(items(&page["tools"]));
            cursor = page["nextCursor"].take();
            // The versions with a handshake leave an empty cursor undefined, and some of their
            // servers end a list with one. In later versions it names a page like any other.
            if cursor.is_null() || cursor == "" && self.has_handshake() {
                return Ok(tools);
            }
        }
        Err(self.too_many_tools(MOST_PAGES, "pages"))
    }

    pub async fn call(&self, call: &McpToolCall) -> Result<Value, Fault> {
        let (mut params, mut schema) =
            (json!({"name": call.name, "arguments": call.arguments}), None);
        for _ in 0..MOST_ROUNDS {
            let known = schema.as_ref().unwrap_or(&Value::Null);
            let result =
                match self.exchange(call.request_id, "tools/call", params.clone(), known).await {
                    // The tool was not run. It wants arguments repeated in headers, as its schema says.
                    Err(Fault::Refused(Some(HEADER_MISMATCH), _)) if schema.is_none() => {
                        let tool =
                            self.tools().await?.into_iter().find(|it| it["name"] == call.name);
                        schema = Some(tool.unwrap_or_default()["inputSchema"].clone());
                        continue;
                    }
                    answered => answered?.0,
                };
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            if result["inputRequests"].as_object().is_some_and(|asked| !asked.is_empty()) {
                break;
            }
            params["requestState"] = result["requestState"].clone();
            tokio::time::sleep(BETWEEN_ROUNDS).await;
        }
        Err(Fault::Failed(Failure::terminal(format!(
            "{} wants more input for the call, and Convoke gives none: it has no elicitation, \
             sampling or roots",
            self.transport.server()
        ))))
    }

    pub async fn cancel(&self, request_id: u32) -> Result<(), Fault> {
        // With no handshake, closing the request's connection was the cancellation.
        if matches!(self.transport, Transport::Http(_)) && !self.has_handshake() {
            return Ok(());
        }
        let params = json!({"requestId": request_id, "reason": "The caller no longer waits."});
        self.notify("notifications/cancelled", params).await
    }

    fn has_handshake(&self) -> bool {
        self.session.version != WITHOUT_HANDSHAKE
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value, Fault> {
        Ok(self.exchange(new_request_id(), method, params, &Value::Null).await?.0)
    }

    /// Gives the result, and the session id that came with it. `schema` is the called tool's.
    async fn exchange(
        &self,
        id: u32,
        method: &str,
        params: Value,
        schema: &Value,
    ) -> Result<(Value, Option<String>), Fault> {
        let mut request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
        let mut repeated = HeaderMap::new();
        if !self.has_handshake() {
            request["params"]["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": WITHOUT_HANDSHAKE,
                "io.modelcontextprotocol/clientInfo": info(),
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            repeated = headers::repeated(&request, schema);
        }
        let (response, session_id) = match &self.transport {
            Transport::Http(endpoint) => {
                endpoint.request(&self.session, &request, repeated).await?
            }
            Transport::Stdio(process) => {
                (process.request(id, &request).await.map_err(Failure::lost)?, None)
            }
        };
        Ok((rpc::result(response, &self.transport.server())?, session_id))
    }

    async fn notify(&self, method: &str, params: Value) -> Result<(), Fault> {
        let message =
            object([("jsonrpc", "2.0".into()), ("method", method.into()), ("params", params)]);
        match &self.transport {
            Transport::Http(endpoint) => endpoint.send(&self.session, &message).await?,
            Transport::Stdio(process) => process.send(&message),
        }
        Ok(())
    }

    fn too_many_tools(&self, limit: usize, unit: &str) -> Fault {
        let server = self.transport.server();
        Failure::terminal(format!("the tools of {server} are over the limit of {limit} {unit}"))
            .into()
    }
}

fn info() -> Value {
    json!({"name": "convoke", "version": env!("CARGO_PKG_VERSION")})
}

fn instructions(result: &Value) -> Option<String> {
    result["instructions"].as_str().filter(|text| !text.trim().is_empty()).map(str::to_owned)
}
