//! The REST API and the A2A server behind API Gateway.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use convoke_api::{Oidc, Settings};
use convoke_aws::PUBLIC_URL;
use convoke_service::Service;
use lambda_http::request::RequestContext;
use lambda_http::tower::ServiceExt;
use lambda_http::{Error, Request, RequestExt};
use secrecy::ExposeSecret;
use url::{Position, Url};

use crate::Stack;
use crate::renewed::{API_KEY, Renewed, SELF_TOKEN};
use crate::stack::NoCalls;

/// API Gateway gives up after 29 s, which must also cover a cold start, the run's first commit and
/// the reply.
const LONGEST_WAIT: Duration = Duration::from_secs(22);
/// A streamed reply may take 15 minutes.
const LONGEST_STREAM: Duration = Duration::from_secs(14 * 60);
/// Lambda carries 6 MiB, headers included.
const LARGEST_REPLY: usize = 6_200_000;

pub struct Gateway {
    stack: Stack,
    streams: bool,
    router: Renewed<Router, 3>,
}

impl Gateway {
    /// Fails if the stack has no key.
    pub async fn new(stack: Stack, streams: bool) -> Result<Self, Error> {
        let router = stack.renewed([API_KEY, SELF_TOKEN, PUBLIC_URL]);
        let gateway = Self { stack, streams, router };
        gateway.router().await.map(|_| gateway)
    }

    pub async fn answer(&self, request: Request) -> Result<Response, Error> {
        Ok(self.router().await?.oneshot(without_stage(request)?).await?)
    }

    async fn router(&self) -> Result<Router, Error> {
        let router = self.router.get(|[api_key, self_token, public_url], config| {
            let runtime = self.stack.runtime_with(Arc::new(NoCalls), config);
            let settings = Settings {
                api_key: Some(api_key),
                self_token,
                public_url: Some(public_url.expose_secret().to_owned()),
                longest_wait: LONGEST_WAIT,
                longest_stream: Some(if self.streams { LONGEST_STREAM } else { LONGEST_WAIT }),
                largest_reply: (!self.streams).then_some(LARGEST_REPLY),
                oidc: Oidc::new(convoke_tasks::plain_client()?),
            };
            Ok(convoke_console::router(Service::new(runtime), settings))
        });
        router.await
    }
}

/// The template's route and its parameters give the path with no stage, and no custom domain's base
/// path.
pub(crate) fn without_stage(mut request: Request) -> Result<Request, Error> {
    let Some(RequestContext::ApiGatewayV1(context)) = request.request_context_ref() else {
        return Err("the event is not a REST API's".into());
    };
    let values = request.path_parameters();
    let filled = context.resource_path.as_deref().unwrap_or_default().split('/').map(|segment| {
        let name = segment.strip_prefix('{').map(|rest| rest.trim_end_matches(['+', '}']));
        name.map_or(segment, |name| values.first(name).unwrap_or_default())
    });
    let mut url = Url::parse(&request.uri().to_string())?;
    url.set_path(&Vec::from_iter(filled).join("/"));
    *request.uri_mut() = url[Position::BeforePath..].parse()?;
    Ok(request)
}
