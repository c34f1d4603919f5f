//! Every route of the console, each with its access rule.

use std::sync::Arc;

use axum::http::Method;
use axum::response::Response;
use convoke_api::gate::Access::{self, Needs, Open};
use convoke_api::gate::Answer;
use convoke_runtime::Scope::{A2a, Admin, Approve, Read, Run};
use futures_util::future::BoxFuture;

use crate::pages::{chat, definitions, inbox, run, runs, sign_in, spending};
use crate::visit::Visit;
use crate::{actions, assets};

type Handler = fn(Arc<Visit>) -> BoxFuture<'static, Answer<Response>>;

pub(crate) struct Route {
    pub method: Method,
    /// One segment may be a parameter, in braces. With a star, it may be several.
    pub path: &'static str,
    pub access: Access,
    pub is_audited: bool,
    pub handler: Handler,
}

macro_rules! route {
    ($method:ident $path:literal, $access:expr, $handler:path) => {
        Route {
            method: Method::$method,
            path: $path,
            access: $access,
            is_audited: false,
            handler: |visit| Box::pin(async move { $handler(&visit).await }),
        }
    };
}

pub(crate) static ROUTES: [Route; 22] = [
    route!(GET "/assets/{*path}", Open, assets::serve),
    route!(GET "/sign-in", Open, sign_in::show),
    route!(POST "/sign-in", Open, sign_in::enter),
    route!(POST "/sign-out", Open, sign_in::leave),
    route!(GET "/", Needs(&[Read, Approve]), runs::show),
    route!(GET "/runs/{id}", Needs(&[Read]), run::show),
    route!(GET "/definitions", Needs(&[Read]), definitions::show),
    route!(GET "/spending", Needs(&[Read]), spending::show),
    route!(GET "/inbox", Needs(&[Read, Approve]), inbox::show),
    route!(GET "/chat", Needs(&[A2a]), chat::show),
    route!(POST "/chat", Needs(&[A2a]), chat::say),
    route!(POST "/runs", Needs(&[Run]), actions::start),
    route!(POST "/runs/{id}/pause", Needs(&[Run]), actions::pause).audited(),
    route!(POST "/runs/{id}/resume", Needs(&[Run]), actions::resume).audited(),
    route!(POST "/runs/{id}/cancel", Needs(&[Run]), actions::cancel).audited(),
    route!(POST "/runs/{id}/kill", Needs(&[Run]), actions::kill).audited(),
    route!(POST "/runs/{id}/retry", Needs(&[Run]), actions::retry).audited(),
    route!(POST "/runs/{id}/budget", Needs(&[Admin]), actions::raise_budget).audited(),
    route!(POST "/runs/{id}/fork", Needs(&[Run]), actions::fork).audited(),
    route!(POST "/inbox/{taskId}/answer", Needs(&[Run]), actions::answer).audited(),
    route!(POST "/inbox/{taskId}/approve", Needs(&[Approve]), actions::approve).audited(),
    route!(POST "/inbox/{taskId}/deny", Needs(&[Approve]), actions::deny).audited(),
];

impl Route {
    const fn audited(mut self) -> Self {
        self.is_audited = true;
        self
    }

    /// The path's parameter, or empty text if the route has none.
    fn fit<'p>(&self, path: &'p str) -> Option<&'p str> {
        let Some((before, rest)) = self.path.split_once('{') else {
            return (path == self.path.trim_end_matches('/')).then_some("");
        };
        let subject = path.strip_prefix(before)?.strip_suffix(rest.split_once('}')?.1)?;
        (rest.starts_with('*') || !subject.contains(['/', '\\'])).then_some(subject)
    }
}

pub(crate) fn find<'p>(method: &Method, path: &'p str) -> Option<(&'static Route, &'p str)> {
    let path = path.strip_suffix('/').unwrap_or(path);
    let mut routes = ROUTES.iter().filter(|route| route.method == method);
    routes.find_map(|route| Some((route, route.fit(path)?)))
}

/// Whether a browser may be sent to this path and query, which came from a form.
pub(crate) fn is_page(target: &str) -> bool {
    let path = target.split('?').next().unwrap_or_default();
    let is_plain = target.starts_with('/') && target.bytes().all(|byte| byte.is_ascii_graphic());
    is_plain && find(&Method::GET, path).is_some_and(|(route, _)| route.access != Open)
}
