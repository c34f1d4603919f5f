//! Streamable HTTP, with no sessions, so that any process can take any request.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, Request, Response};
use rmcp::model::ProtocolVersion;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::server::Server;
use super::tools;
use crate::context::Context;
use crate::events::{EVENT_STREAM, KEEP_ALIVE};
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;
use crate::reply::{Rendered, Reply};

/// A whole reply, or the head of a stream with its body.
pub(crate) struct Passed(Rendered, Option<Body>);

pub(crate) async fn post(cx: Context, _: NoQuery, body: Bytes) -> Answer<Passed> {
    let mut server = Server::new(cx.session.clone());
    (server.longest_wait, server.traceparent) =
        (cx.patience(server.longest_wait), cx.traceparent());
    if let Some(name) =
        cx.header("mcp-name").filter(|_| cx.header("mcp-method") == Some("tools/call"))
    {
        server.named = server.tools(Some(name)).await?.first().map(tools::of_workflow);
    }
    // The host, the origin and the size have been checked, as for any route.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_sse_keep_alive(Some(KEEP_ALIVE));
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let mut request = Request::new(Body::from(body));
    (*request.method_mut(), *request.headers_mut()) = (Method::POST, cx.headers.clone());
    let handled = async { Ok(service.handle(request).await) };
    // Only since this revision does hanging up cancel a request.
    let reply =
        match cx.header("mcp-protocol-version") >= Some(ProtocolVersion::V_2026_07_28.as_str()) {
            true => cx.while_connected(handled).await?,
            false => handled.await?,
        };
    let (head, body) = reply.map(Body::new).into_parts();
    if head.headers.get(CONTENT_TYPE).is_some_and(|it| it == EVENT_STREAM) {
        return Ok(Passed(Response::from_parts(head, Vec::new()), Some(body)));
    }
    let whole = axum::body::to_bytes(body, usize::MAX)
        .await
        .map_err(|why| Fault::internal(why.to_string()))?;
    Ok(Passed(Response::from_parts(head, whole.into()), None))
}

impl Reply for Passed {
    fn render(&self) -> Answer<Rendered> {
        Ok(self.0.clone())
    }

    fn into_body(self, rendered: Vec<u8>) -> Body {
        self.1.unwrap_or_else(|| rendered.into())
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({
            "200": {"description": "As MCP specifies", "content": {"application/json": {}, EVENT_STREAM: {}}},
            "202": {"description": "A notification was taken"},
        })
    }

    fn cure(&self) -> String {
        "the run has ended, so do not call again: have the workflow return less".to_owned()
    }
}
