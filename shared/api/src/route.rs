//! One route. Its handler's types say both how a request is read and how it is documented.

use axum::body::Bytes;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use convoke_runtime::Scope;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::access::Access;
use crate::body::Body;
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::intake::Intake;
use crate::openapi::Shapes;
use crate::query;
use crate::reply::Reply;

/// Takes the request with its query string and its body.
type Handler = dyn Fn(Context, String, Bytes) -> BoxFuture<'static, Answer<Response>> + Send + Sync;

pub(crate) struct Route {
    pub method: Method,
    pub path: &'static str,
    /// Further paths that mean the same.
    pub aliases: &'static [&'static str],
    pub summary: &'static str,
    pub access: Access,
    pub is_audited: bool,
    /// Its last segment may name a person, and so stays out of the audit log.
    ends_in_a_name: bool,
    /// Whether it may start a run.
    pub adds_work: bool,
    pub intake: Intake,
    pub shapes: Shapes,
    pub handler: Box<Handler>,
}

impl Route {
    pub fn new<Q, B, R, F>(
        method: Method,
        path: &'static str,
        handler: impl Fn(Context, Q, B) -> F + Copy + Send + Sync + 'static,
        summary: &'static str,
    ) -> Self
    where
        Q: DeserializeOwned + JsonSchema + Send + 'static,
        B: Body,
        R: Reply,
        F: Future<Output = Answer<R>> + Send + 'static,
    {
        let handle = move |cx: Context, query: String, body| -> BoxFuture<_> {
            Box::pin(async move {
                let settings = cx.settings.clone();
                let (query, body) = (query::read(&query)?, B::read(body)?);
                let reply = handler(cx, query, body).await?;
                let rendered = reply.render()?;
                if let Some(why) = settings.oversize(rendered.body()) {
                    let message = format!("{why}: {}", reply.cure());
                    return Err(Fault::new(StatusCode::PAYLOAD_TOO_LARGE, message));
                }
                Ok(rendered.map(|body| reply.into_body(body)))
            })
        };
        let (shapes, handler) = (Shapes::of::<Q, B, R>(), Box::new(handle));
        let (access, intake) = (Access::Needs(&[Scope::Admin]), B::INTAKE);
        Self {
            method,
            path,
            aliases: &[],
            summary,
            access,
            is_audited: false,
            ends_in_a_name: false,
            adds_work: false,
            intake,
            shapes,
            handler,
        }
    }

    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    pub fn audited(self) -> Self {
        Self { is_audited: true, ..self }
    }

    pub fn audited_without_name(self) -> Self {
        Self { ends_in_a_name: true, ..self.audited() }
    }

    pub fn audit_line(&self, path: &str) -> Option<String> {
        self.is_audited.then(|| match path.rsplit_once('/').filter(|_| self.ends_in_a_name) {
            Some((start, _)) => format!("{} {start}/[erased]", self.method),
            None => format!("{} {path}", self.method),
        })
    }

    pub fn adding_work(self) -> Self {
        Self { adds_work: true, ..self }
    }

    pub fn also_at(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub fn paths(&self) -> impl Iterator<Item = &'static str> + use<> {
        std::iter::once(self.path).chain(self.aliases.iter().copied())
    }
}
