//! LIST_MCP_TOOLS and CALL_MCP_TOOL, over streamable HTTP. Each call has a session of its own.

use std::error::Error;
use std::time::Duration;

use convoke_calls::Failure;
use convoke_calls::mcp::{McpResult, McpServer, McpToolCall, McpTools};
use jiff::Timestamp;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ErrorCode, PaginatedRequestParams, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, RoleClient, RunningService, ServiceError,
    serve_client_with_lifecycle,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use serde_json::{Value, json};
use url::Url;

use crate::connections::{Link, NoCredential};
use crate::net::{causes, delay, header_map, origin, parse_url, transport_failure};

const MOST_PAGES: usize = 1000;
/// A server that is slow to say goodbye must not hold up a result.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) async fn list_tools(link: &Link<'_>, server: &McpServer) -> Result<Value, Failure> {
    let session = Session::open(link, server).await?;
    let tools = session.tools().await;
    session.close().await;
    Ok(McpTools(tools?).output())
}

pub(crate) async fn call_tool(link: &Link<'_>, call: &McpToolCall) -> Result<Value, Failure> {
    let params =
        CallToolRequestParams::new(call.name.clone()).with_arguments(call.arguments.clone());
    let session = Session::open(link, &call.server).await?;
    let called = session.call(params).await;
    session.close().await;
    let CallToolResult { content, structured_content: structured, is_error, .. } = called?;
    let content = content.iter().map(|block| json!(block)).collect();
    Ok(McpResult { content, structured, is_error }.output())
}

struct Session<'a> {
    link: &'a Link<'a>,
    url: Url,
    service: RunningService<RoleClient, ()>,
}

impl<'a> Session<'a> {
    async fn open(link: &'a Link<'a>, server: &McpServer) -> Result<Self, Failure> {
        let url = parse_url(&server.url, "mcpServer")?;
        let mut headers = link.net.traced(header_map(&server.headers)?);
        // The protocol fixes these.
        headers.remove(reqwest::header::ACCEPT);
        headers.remove(reqwest::header::CONTENT_TYPE);
        let client = link.mcp_client(&url, &mut headers)?;
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers.iter().map(|(k, v)| (k.clone(), v.clone())).collect())
            .max_json_response_size(link.net.reply_limit)
            .max_sse_event_size(link.net.reply_limit)
            .reinit_on_expired_session(false);
        let transport = StreamableHttpClientTransport::with_client(client, config);
        // The newest protocol has no handshake; servers that do not know it get one.
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        match serve_client_with_lifecycle((), transport, lifecycle).await {
            Ok(service) => Ok(Self { link, url, service }),
            Err(error) => Err(failure(link, &url, opening_fault(&error))),
        }
    }

    async fn call(&self, call: CallToolRequestParams) -> Result<CallToolResult, Failure> {
        let called = match self.service.call_tool(call.clone()).await {
            // The tool was not run. It wants arguments repeated in headers, which the library does
            // only for tools that the session has listed.
            Err(ServiceError::McpError(error)) if error.code == ErrorCode::HEADER_MISMATCH => {
                self.tools().await?;
                self.service.call_tool(call).await
            }
            called => called,
        };
        called.map_err(|error| failure(self.link, &self.url, &error))
    }

    async fn tools(&self) -> Result<Vec<Value>, Failure> {
        // The versions with a handshake leave an empty cursor undefined, and some of their servers
        // end a list with one. In later versions it names a page like any other.
        let server = self.service.peer_info();
        let may_end_empty = server.is_none_or(|it| it.protocol_version.has_initialize());
        let (mut tools, mut size, mut cursor) = (Vec::new(), 0, None);
        for _ in 0..MOST_PAGES {
            let wanted = PaginatedRequestParams::default().with_cursor(cursor);
            let page = self.service.list_tools(Some(wanted)).await;
            let page = page.map_err(|error| failure(self.link, &self.url, &error))?;
            for tool in page.tools.iter().map(|tool| json!(tool)) {
                size += tool.to_string().len();
                tools.push(tool);
            }
            if size > self.link.net.reply_limit {
                return Err(self.link.net.too_large(&self.url));
            }
            cursor = page.next_cursor.filter(|cursor| !(may_end_empty && cursor.is_empty()));
            if cursor.is_none() {
                return Ok(tools);
            }
        }
        Err(Failure::terminal(format!("the list of tools is over the limit of {MOST_PAGES} pages")))
    }

    /// The outcome is known by now, so a failure to close changes nothing.
    async fn close(self) {
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.service.cancel()).await;
    }
}

fn opening_fault(error: &ClientInitializeError) -> &(dyn Error + 'static) {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => opening_fault(fallback),
        ClientInitializeError::TransportError { error, .. } => error,
        other => other,
    }
}

fn failure(link: &Link, url: &Url, error: &(dyn Error + 'static)) -> Failure {
    let net = link.net;
    let failed = |why: &dyn std::fmt::Display| {
        let why = why.to_string().replace(url.as_str(), &origin(url));
        Failure::retryable(format!("the MCP server at {} failed the call: {why}", origin(url)))
    };
    match causes(error).find_map(|it| it.downcast_ref::<StreamableHttpError<reqwest::Error>>()) {
        Some(StreamableHttpError::Client(cause)) if !cause.is_status() => {
            transport_failure(url, cause)
        }
        Some(StreamableHttpError::ResponseBodyTooLarge { .. }) => net.too_large(url),
        Some(StreamableHttpError::HttpStatus(refusal)) => {
            let wait = refusal.retry_after.as_ref().and_then(|it| delay(it, Timestamp::now()));
            failed(refusal).with_retry_after(wait)
        }
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_)) => {
            failed(&format!("it wants other credentials; check {}", link.credential_for(url)))
        }
        Some(other) => NoCredential::inside(other).unwrap_or_else(|| failed(other)),
        // The library does not say which of the two ended an event stream.
        None if matches!(error.downcast_ref(), Some(ServiceError::TransportClosed)) => failed(
            &format!("its reply broke off, or went over the limit of {} bytes", net.reply_limit),
        ),
        None => failed(&error),
    }
}
