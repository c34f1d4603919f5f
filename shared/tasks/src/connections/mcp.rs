//! The MCP library's HTTP client, with a connection's headers added to each request.
//! They cannot be fixed for a session, because a signature covers the body.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use convoke_calls::Failure;
use futures_util::stream::BoxStream;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Client, Method};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};
use sse_stream::Sse;
use url::Url;

use super::connection::Connection;
use crate::net::Outgoing;

type Headers = HashMap<HeaderName, HeaderValue>;
type Fault = StreamableHttpError<reqwest::Error>;
type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

#[derive(Clone)]
pub(crate) struct McpClient {
    pub(super) client: Client,
    pub(super) connection: Option<Arc<Connection>>,
    pub(super) url: Url,
    pub(super) session: Option<String>,
}

/// Carries a connection's failure through the library.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.reason)]
pub(crate) struct NoCredential(Failure);

impl NoCredential {
    pub fn inside(fault: &Fault) -> Option<Failure> {
        let StreamableHttpError::Io(error) = fault else { return None };
        error.get_ref()?.downcast_ref().map(|Self(failure)| failure.clone())
    }
}

impl McpClient {
    async fn equipped(
        &self,
        method: Method,
        body: Option<String>,
        own: Headers,
    ) -> Result<Headers, Fault> {
        let Some(connection) = &self.connection else { return Ok(own) };
        let get = Outgoing::get(self.url.clone(), own.into_iter().collect());
        let mut outgoing = Outgoing { method, body, ..get };
        let equipped = connection.equip(&mut outgoing, self.session.as_deref()).await;
        equipped.map_err(|failure| io::Error::other(NoCredential(failure)))?;
        Ok(outgoing.headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
    }
}

impl StreamableHttpClient for McpClient {
    type Error = reqwest::Error;

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        bearer: Option<String>,
        own: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Result<StreamableHttpPostResponse, Fault> {
        let body = serde_json::to_string(&message)?;
        let mut is_first = true;
        loop {
            let headers = self.equipped(Method::POST, Some(body.clone()), own.clone()).await?;
            let (uri, message, session) = (uri.clone(), message.clone(), session.clone());
            let sent = headers.clone().into_iter().collect();
            let posted = self.client.post_message_with_response_limits(
                uri,
                message,
                session,
                bearer.clone(),
                headers,
                limits,
            );
            match (posted.await, &self.connection) {
                (Err(fault), Some(connection))
                    if is_first && is_unauthorized(&fault) && connection.renew(&sent).await =>
                {
                    is_first = false;
                }
                (posted, _) => return posted,
            }
        }
    }

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        bearer: Option<String>,
        own: Headers,
    ) -> Result<StreamableHttpPostResponse, Fault> {
        let limits = StreamableHttpResponseLimits::default();
        self.post_message_with_response_limits(uri, message, session, bearer, own, limits).await
    }

    async fn get_stream_with_max_sse_event_size(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        bearer: Option<String>,
        own: Headers,
        limit: usize,
    ) -> Result<Events, Fault> {
        let headers = self.equipped(Method::GET, None, own).await?;
        self.client
            .get_stream_with_max_sse_event_size(uri, session, last_event, bearer, headers, limit)
            .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        bearer: Option<String>,
        own: Headers,
    ) -> Result<Events, Fault> {
        let limit = StreamableHttpResponseLimits::default().max_sse_event_size;
        self.get_stream_with_max_sse_event_size(uri, session, last_event, bearer, own, limit).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        bearer: Option<String>,
        own: Headers,
    ) -> Result<(), Fault> {
        let headers = self.equipped(Method::DELETE, None, own).await?;
        self.client.delete_session(uri, session, bearer, headers).await
    }
}

/// The library gives a 401 that has no challenge only as text.
fn is_unauthorized(fault: &Fault) -> bool {
    match fault {
        StreamableHttpError::AuthRequired(_) => true,
        StreamableHttpError::UnexpectedServerResponse(said) => said.starts_with("HTTP 401"),
        _ => false,
    }
}
