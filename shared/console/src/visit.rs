//! What a handler knows of its request, and the links that it can make.

use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use convoke_api::gate::{Answer, Fault, authority, header};
use convoke_runtime::{Identity, Millis, Namespace, RunId, Scope, TaskId};
use convoke_service::Session;
use convoke_service::access::Detail;
use form_urlencoded::Serializer;
use url::{Position, Url};

use crate::routes;
use crate::serve::Console;

pub(crate) struct Visit {
    pub console: Arc<Console>,
    /// Until the visitor is admitted, that of a caller who may do nothing.
    pub session: Session,
    pub is_admitted: bool,
    pub request: Parts,
    /// The path's parameter.
    pub subject: String,
    pub query: Fields,
    pub form: Fields,
    /// What the audit log is told besides the path.
    pub noted: Arc<OnceLock<Detail>>,
    /// What leads from this page to the console's root, with no slash at the end.
    root: String,
}

#[derive(Default)]
pub(crate) struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn read(encoded: &[u8]) -> Self {
        // Far more than any page has.
        const MOST: usize = 4_096;
        Self(form_urlencoded::parse(encoded).into_owned().take(MOST).collect())
    }

    /// A blank field counts as absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.as_typed(name).filter(|value| !value.trim().is_empty())
    }

    pub fn as_typed(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Answer<Option<T>> {
        let refuse = |written| {
            Fault::invalid(format!("`{name}` must be a whole number, not \"{written:.40}\""))
        };
        self.get(name).map(|written| written.parse().map_err(|_| refuse(written))).transpose()
    }
}

impl Visit {
    pub fn new(console: Arc<Console>, request: Parts, subject: String) -> Self {
        Self {
            session: console.service.session(Identity::new("", Namespace::default())),
            is_admitted: false,
            query: Fields::read(request.uri.query().unwrap_or_default().as_bytes()),
            form: Fields::default(),
            noted: Arc::default(),
            root: root(&request, console.settings.public_url.as_deref()),
            console,
            request,
            subject,
        }
    }

    pub fn now(&self) -> Millis {
        self.console.service.now()
    }

    pub fn may(&self, scope: Scope) -> bool {
        self.session.caller().may(scope)
    }

    pub fn run(&self) -> Answer<RunId> {
        run_id(&self.subject)
    }

    pub fn note(&self, detail: impl Into<Detail>) {
        self.noted.get_or_init(|| detail.into());
    }

    pub fn is_https(&self) -> bool {
        let public = self.console.settings.public_url.as_deref().unwrap_or_default();
        let forwarded = header(&self.request.headers, "x-forwarded-proto");
        let is_at_public_url = !self.root.starts_with('.');
        forwarded == Some("https") || is_at_public_url && public.starts_with("https:")
    }

    /// Where other programs reach this server.
    pub fn public_url(&self) -> String {
        let scheme = if self.is_https() { "https" } else { "http" };
        let addressed = || Some(format!("{scheme}://{}", authority(&self.request)?));
        let url = self.console.settings.public_url.clone().or_else(addressed);
        url.unwrap_or_default().trim_end_matches('/').to_owned()
    }

    /// A parameter with no value is left out.
    pub fn url(&self, path: &str, query: &[(&str, &str)]) -> String {
        format!("{}{}", self.root, with_query(path, query.iter().copied()))
    }

    /// Names the visitor, if a session could come to stand for another.
    pub fn who(&self) -> Option<String> {
        let Identity { actor, namespace, .. } = &**self.session.caller();
        (self.is_admitted && self.console.sessions.is_some())
            .then(|| format!("{actor} in {namespace}"))
    }

    /// Where a form is sent. It names the visitor, so that it is refused once another has signed in.
    pub fn action(&self, path: &str) -> String {
        self.url(path, &[("as", &self.who().unwrap_or_default())])
    }

    pub fn run_url(&self, id: RunId) -> String {
        self.url(&format!("/runs/{id}"), &[])
    }

    pub fn task_url(&self, id: TaskId) -> String {
        format!("{}?task={}#task", self.run_url(id.run), id.task)
    }

    /// This page's path and query, as a form's `back` takes them.
    pub fn here(&self, changes: &[(&str, &str)]) -> String {
        let is_kept =
            |name: &str| name != "done" && changes.iter().all(|(changed, _)| *changed != name);
        let now = self.query.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let pairs = now.filter(|(name, _)| is_kept(name)).chain(changes.iter().copied());
        with_query(self.request.uri.path(), pairs)
    }

    /// A link to this page with some parameters changed.
    pub fn vary(&self, changes: &[(&str, &str)]) -> String {
        self.url(&self.here(changes), &[])
    }

    /// The page that the form came from, if it says so and that is one of the console's.
    pub fn back(&self) -> Option<&str> {
        self.form.get("back").filter(|target| routes::is_page(target))
    }

    pub fn send_to(&self, path: &str, query: &[(&str, &str)]) -> Response {
        Redirect::to(&self.url(path, query)).into_response()
    }

    pub fn send_to_sign_in(&self) -> Response {
        let back = Some(self.here(&[])).filter(|here| here != "/").unwrap_or_default();
        self.send_to("/sign-in", &[("back", &back)])
    }
}

pub(crate) fn run_id(id: &str) -> Answer<RunId> {
    id.parse().map_err(|_| Fault::not_found(format!("there is no run \"{id:.80}\"")))
}

pub(crate) fn task_id(id: &str) -> Answer<TaskId> {
    id.parse().map_err(|_| Fault::not_found(format!("there is no task \"{id:.80}\"")))
}

fn with_query<'a>(path: &str, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.filter(|(_, value)| !value.is_empty());
    let query = Serializer::new(String::new()).extend_pairs(pairs).finish();
    match (query.is_empty(), path.contains('?')) {
        (true, _) => path.to_owned(),
        (false, true) => format!("{path}&{query}"),
        (false, false) => format!("{path}?{query}"),
    }
}

/// Relative links work under any base path, but not from `/v1` with no slash after it. So at the
/// public URL's own host, its path is used.
fn root(request: &Parts, public_url: Option<&str>) -> String {
    let is_addressed = |url: &Url| {
        authority(request)
            .is_some_and(|host| host == url[Position::BeforeHost..Position::AfterPort])
    };
    if let Some(url) = public_url.and_then(|url| Url::parse(url).ok()).filter(is_addressed) {
        return url.path().trim_end_matches('/').to_owned();
    }
    format!(".{}", "/..".repeat(request.uri.path().matches('/').count().saturating_sub(1)))
}
