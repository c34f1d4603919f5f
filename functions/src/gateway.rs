//! The REST API and the A2A server behind API Gateway.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::Response;
use convoke_api::{Oidc, Settings};
use convoke_service::Service;
use lambda_http::tower::ServiceExt;
use lambda_http::{Error, Request, RequestExt};
use secrecy::ExposeSecret;
use url::{Position, Url};

use crate::Stack;
use crate::renewed::{API_KEY, CONFIG, PUBLIC_URL, Renewed, SELF_TOKEN};
use crate::stack::{NoCalls, read_config};

/// API Gateway gives up after 29 s, which must also cover a cold start, the run's first commit and
/// the reply.
const LONGEST_WAIT: Duration = Duration::from_secs(22);
/// Lambda carries 6 MiB, headers included.
const LARGEST_REPLY: usize = 6_200_000;

pub struct Gateway {
    stack: Stack,
    router: Renewed<Router, 4>,
}

impl Gateway {
    /// Fails if the stack has no key.
    pub async fn new(stack: Stack) -> Result<Self, Error> {
        let router = Renewed::new(stack.secrets(), [API_KEY, SELF_TOKEN, PUBLIC_URL, CONFIG]);
        let gateway = Self { stack, router };
        gateway.router().await.map(|_| gateway)
    }

    pub async fn answer(&self, request: Request) -> Result<Response, Error> {
        Ok(self.router().await?.oneshot(without_stage(request)?).await?)
    }

    async fn router(&self) -> Result<Router, Error> {
        let router = self.router.get(|[api_key, self_token, public_url, config]| {
            let runtime = self.stack.runtime_with(Arc::new(NoCalls), read_config(&config)?);
            let settings = Settings {
                api_key: Some(api_key),
                self_token,
                public_url: Some(public_url.expose_secret().to_owned()),
                longest_wait: LONGEST_WAIT,
                largest_reply: Some(LARGEST_REPLY),
                oidc: Oidc::new(convoke_tasks::plain_client()?),
            };
            Ok(convoke_console::router(Service::new(runtime), settings))
        });
        router.await
    }
}

/// The template's `/{proxy+}` holds the path with no stage, and no custom domain's base path.
pub(crate) fn without_stage(mut request: Request) -> Result<Request, Error> {
    let mut url = Url::parse(&request.uri().to_string())?;
    url.set_path(request.path_parameters().first("proxy").unwrap_or_default());
    *request.uri_mut() = url[Position::BeforePath..].parse()?;
    Ok(request)
}
