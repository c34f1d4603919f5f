//! The streamable HTTP transport.

use std::time::Duration;

use convoke_calls::Failure;
use convoke_calls::json::parse;
use convoke_calls::mcp::{McpServer, McpSession};
use futures_util::StreamExt;
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use url::Url;

use super::rpc::{self, Fault};
use crate::connections::Link;
use crate::net::{Answer, Opened, Outgoing, header, header_map, origin, parse_url, secret_header};

const SESSION_ID: &str = "mcp-session-id";
const INVALID_PARAMS: i64 = -32602;
/// The call is sent again after these words, so they must not fit a tool's own complaint.
const NO_SESSION: [&str; 4] =
    ["no valid session id", "invalid or missing session id", "server not initialized", SESSION_ID];
/// The wait before a stream is resumed, unless the server names one.
const USUAL_RETRY: Duration = Duration::from_secs(1);
/// How many streams in a row may end with no new event.
const MOST_IDLE_STREAMS: u32 = 3;
/// The old transport's first event, which says where to post.
const ENDPOINT_EVENT: &str = "endpoint";
const LONGEST_PROBE: Duration = Duration::from_secs(3);

pub(super) struct Endpoint<'a> {
    link: &'a Link<'a>,
    url: Url,
    headers: HeaderMap,
}

/// Where a response's stream can be resumed.
struct Position {
    event: Option<String>,
    retry: Duration,
}

impl<'a> Endpoint<'a> {
    pub fn new(link: &'a Link<'a>, server: &McpServer) -> Result<Self, Failure> {
        let url = parse_url(&server.address, "mcpServer")?;
        let mut headers = header_map(&server.headers)?;
        // The protocol fixes these.
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.remove(CONTENT_TYPE);
        Ok(Self { link, url, headers })
    }

    pub fn server(&self) -> String {
        format!("the MCP server at {}", origin(&self.url))
    }

    /// Gives the response, and the session id that came with it.
    pub async fn request(
        &self,
        session: &McpSession,
        request: &Value,
        more: HeaderMap,
    ) -> Result<(Value, Option<String>), Fault> {
        let opened = self.post(session, request, more).await?;
        let id = opened.header(SESSION_ID).map(str::to_owned);
        if opened.has_events() {
            let session = McpSession { id: session.id.clone().or(id.clone()), ..session.clone() };
            return Ok((self.follow(&session, opened).await.map_err(Failure::lost)?, id));
        }
        let answer = opened.whole().await?;
        match answer.json() {
            response if rpc::is_response(&response) => Ok((response, id)),
            _ => Err(Fault::Refused(None, answer.garbled("an MCP response").into())),
        }
    }

    /// For a message that has no response.
    pub async fn send(&self, session: &McpSession, message: &Value) -> Result<(), Fault> {
        self.post(session, message, HeaderMap::new()).await.map(drop)
    }

    /// A server may refuse this, and end its sessions only by itself.
    pub async fn end(&self, session: &McpSession) -> Result<(), Failure> {
        let get = Outgoing::get(self.url.clone(), self.headers(session)?);
        self.open(Outgoing { method: Method::DELETE, ..get }).await.map(drop)
    }

    /// The failure to give if the URL is that of the old transport.
    pub async fn old_transport(&self) -> Option<Failure> {
        let first_event = async {
            let opened = self.open(Outgoing::get(self.url.clone(), self.headers.clone())).await;
            opened.ok().filter(Opened::has_events)?.whole_events().next().await?.ok()?.event
        };
        let name = tokio::time::timeout(LONGEST_PROBE, first_event).await.ok()??;
        (name == ENDPOINT_EVENT).then(|| self.has_old_transport())
    }

    fn has_old_transport(&self) -> Failure {
        Failure::terminal(format!(
            "{} speaks the old HTTP+SSE transport, which is not supported; give its Streamable \
             HTTP URL, which often ends in /mcp in place of /sse",
            self.server()
        ))
    }

    fn headers(&self, session: &McpSession) -> Result<HeaderMap, Failure> {
        let mut headers = self.headers.clone();
        if !session.version.is_empty() {
            headers.insert("mcp-protocol-version", header(&session.version, "protocolVersion")?);
        }
        if let Some(id) = &session.id {
            headers.insert(SESSION_ID, secret_header(id, SESSION_ID)?);
        }
        Ok(headers)
    }

    async fn open(&self, outgoing: Outgoing) -> Result<Opened, Failure> {
        self.link.open(Outgoing { follows_redirects: true, ..outgoing }).await
    }

    async fn post(
        &self,
        session: &McpSession,
        message: &Value,
        more: HeaderMap,
    ) -> Result<Opened, Fault> {
        let mut headers = self.headers(session)?;
        headers.extend(more);
        let opened = self.open(Outgoing::post_json(self.url.clone(), headers, message)).await?;
        if opened.status().is_success() {
            return Ok(opened);
        }
        let answer = opened.whole().await?;
        let code = answer.json()["error"]["code"].as_i64();
        // The protocol says 404. Servers that follow the TypeScript SDK's examples say 400.
        let said = answer.body.to_lowercase();
        let is_of_session = NO_SESSION.iter().any(|words| said.contains(words));
        Err(match answer.status.as_u16() {
            404 if session.id.is_some() => Fault::SessionGone,
            400 if session.id.is_some() && is_of_session && code != Some(INVALID_PARAMS) => {
                Fault::SessionGone
            }
            300..400 | 401 | 403 | 408 | 429 | 500.. => self.failure(&answer).into(),
            _ => Fault::Refused(code, self.failure(&answer).into()),
        })
    }

    fn failure(&self, answer: &Answer) -> Failure {
        let failure = answer.failure(true, &self.link.credential_for(&self.url));
        Failure { reason: format!("the MCP server at {}", failure.reason), ..failure }
    }

    /// Reads the response off a stream. A server may end the stream early, to be asked for the rest.
    async fn follow(&self, session: &McpSession, mut opened: Opened) -> Result<Value, Failure> {
        let (mut position, mut idle) = (Position { event: None, retry: USUAL_RETRY }, 0);
        loop {
            let before = position.event.clone();
            let broken = match self.listen(session, opened, &mut position).await {
                Ok(response) => return Ok(response),
                Err(broken) => broken,
            };
            idle = if position.event == before { idle + 1 } else { 0 };
            let may_resume = broken.is_transient() && idle < MOST_IDLE_STREAMS;
            let Some(last) = position.event.as_ref().filter(|_| may_resume) else {
                return Err(broken);
            };
            tokio::time::sleep(position.retry).await;
            let mut headers = self.headers(session)?;
            headers.insert("last-event-id", header(last, "Last-Event-ID")?);
            opened = self.open(Outgoing::get(self.url.clone(), headers)).await?;
            if !opened.has_events() {
                return Err(broken);
            }
        }
    }

    async fn listen(
        &self,
        session: &McpSession,
        opened: Opened,
        position: &mut Position,
    ) -> Result<Value, Failure> {
        let mut events = opened.whole_events();
        while let Some(event) = events.next().await.transpose()? {
            if event.event.as_deref() == Some(ENDPOINT_EVENT) {
                return Err(self.has_old_transport());
            }
            position.event = event.id.or(position.event.take());
            position.retry = event.retry.map_or(position.retry, Duration::from_millis);
            let message = event.data.as_deref().and_then(parse).unwrap_or_default();
            if rpc::is_response(&message) {
                return Ok(message);
            }
            if let Some(response) = rpc::response_to(&message) {
                self.open(Outgoing::post_json(self.url.clone(), self.headers(session)?, &response))
                    .await?;
            }
        }
        Err(Failure::retryable(format!("{} ended its reply before the result", self.server())))
    }
}
