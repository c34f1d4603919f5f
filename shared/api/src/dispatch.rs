//! From a request to its route's handler: match, admit, read, run.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::ALLOW;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use convoke_runtime::A2A_PATH;
use convoke_service::access::Detail;
use convoke_service::{Service, Session};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use matchit::{InsertError, Match};
use percent_encoding::percent_decode_str;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::access::{Access, Caller, admit, authority, header};
use crate::context::Context;
use crate::cors::CrossOrigin;
use crate::fault::{Answer, Fault};
use crate::route::Route;
use crate::{Settings, table};

struct Api {
    service: Service,
    settings: Arc<Settings>,
    /// Each method has its own paths, which axum's router does not allow: there, `GET
    /// /workflow/search` would keep a workflow named `search` from being started.
    routes: HashMap<Method, Paths>,
}

/// By the verb after the path's last parameter, as in `/tasks/{id}:cancel`, for which matchit has
/// no syntax. Most have none.
#[derive(Default)]
struct Paths(HashMap<&'static str, matchit::Router<Found>>);

type Found = (&'static str, Arc<Route>);

impl Paths {
    fn insert(&mut self, path: &'static str, route: Arc<Route>) -> Result<(), InsertError> {
        let (noun, verb) =
            path.rsplit_once(':').filter(|it| it.0.ends_with('}')).unwrap_or((path, ""));
        self.0.entry(verb).or_default().insert(noun, (path, route))
    }

    fn at<'p>(&self, path: &'p str) -> Option<Match<'_, 'p, &Found>> {
        let with_verb = path.rsplit_once(':').filter(|(_, verb)| !verb.is_empty());
        let mut readings = with_verb.into_iter().chain([(path, "")]);
        readings.find_map(|(noun, verb)| self.0.get(verb)?.at(noun).ok())
    }
}

/// Answers every path, so that whatever is not found is an error in Conductor's shape too.
pub fn router(service: Service, settings: Settings) -> Router {
    let mut routes = HashMap::<_, Paths>::new();
    for route in table::routes().into_iter().map(Arc::new) {
        for path in route.paths() {
            let paths = routes.entry(route.method.clone()).or_default();
            #[expect(clippy::expect_used, reason = "the table is fixed, and every test builds it")]
            paths.insert(path, Arc::clone(&route)).expect("two routes have one path");
        }
    }
    let api = Api { service, settings: Arc::new(settings), routes };
    Router::new().fallback(answer).with_state(Arc::new(api))
}

async fn answer(State(api): State<Arc<Api>>, request: Request) -> Response {
    let (mut request, body) = request.into_parts();
    let cross_origin = CrossOrigin::take(&mut request, api.service.settings());
    let response = match cross_origin.as_ref().and_then(|_| CrossOrigin::preflight(&request)) {
        Some(preflight) => preflight,
        None => api.serve(&request, body).await.unwrap_or_else(|it| it.respond(request.uri.path())),
    };
    cross_origin.into_iter().fold(response, |response, origin| origin.allow(response))
}

/// Runs `handler` to its end even if the caller hangs up. With a `line`, the audit log gets that
/// first, and then the result with whatever the handler has `noted`.
pub async fn carry_out(
    session: Session,
    line: Option<String>,
    noted: Arc<OnceLock<Detail>>,
    handler: BoxFuture<'static, Answer<Response>>,
) -> Answer<Response> {
    let handled = tokio::spawn(async move {
        let Some(line) = line else { return handler.await };
        let id = session.audit().record_request(&line).await?;
        let answer = handler.await;
        let status = answer.as_ref().map_or_else(Fault::status, Response::status).as_u16();
        if let Err(error) = session.audit().record_result(id, status, noted.get()).await {
            tracing::warn!(%error, "a request's result is not in the audit log");
        }
        answer
    });
    handled.await.map_err(|_| Fault::internal("the handler stopped early: see the server's log"))?
}

impl Api {
    async fn serve(&self, request: &Parts, body: Body) -> Answer<Response> {
        let (arrived, path) = (Instant::now(), request.uri.path().trim_end_matches('/'));
        let agent = path
            .strip_prefix(self.service.settings().a2a_path.as_str())
            .filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let agent = agent.map(|rest| format!("{A2A_PATH}{rest}"));
        let path = agent.as_deref().unwrap_or(path);
        let find = |method| self.routes.get(method)?.at(path);
        // Only health checks take HEAD, since a GET may hand out tasks.
        let found = match request.method {
            Method::HEAD => find(&Method::GET).filter(|found| found.value.1.access == Access::Open),
            _ => find(&request.method),
        };
        let Some(Match { value: (pattern, route), params }) = found else {
            admit(&self.service, &self.settings, Access::ANY_CALLER, request).await?;
            return self.no_route(request, path);
        };
        let (caller, identity) =
            admit(&self.service, &self.settings, route.access, request).await?;
        let limit = self.service.settings().limits.payload_bytes;
        // A call to one of its own agents is work that it has already taken on.
        let adds_work = (route.adds_work || route.access == Access::AGENT) && caller == Caller::Api;
        let mut memory = self.service.memory().allot(adds_work);
        let body =
            route.intake.take(body, &request.headers, route.access, limit, &mut memory).await?;
        let decode = |(name, value): (&str, &str)| {
            (name.to_owned(), percent_decode_str(value).decode_utf8_lossy().into_owned())
        };
        // A caller that hangs up drops this future and so the sender, but not the spawned handler.
        let (_connected, connection) = watch::channel(());
        let cx = Context {
            service: self.service.clone(),
            session: self.service.session(identity),
            noted: Arc::default(),
            settings: Arc::clone(&self.settings),
            caller,
            headers: request.headers.clone(),
            base: self.base(request),
            pattern,
            segments: params.iter().map(decode).collect(),
            arrived,
            connection,
        };
        let query = request.uri.query().unwrap_or_default().to_owned();
        let line = route.audit_line(path);
        let (session, noted) = (cx.session.clone(), Arc::clone(&cx.noted));
        let handler = (route.handler)(cx, query, body);
        carry_out(session, line, noted, Box::pin(handler.inspect(move |_| drop(memory)))).await
    }

    fn no_route(&self, request: &Parts, path: &str) -> Answer<Response> {
        let matching = self.routes.iter().filter(|(_, paths)| paths.at(path).is_some());
        let mut allowed: Vec<&str> = matching.map(|(method, _)| method.as_str()).collect();
        if ["/api/scheduler", "/api/event"].iter().any(|it| path.starts_with(it)) {
            let cure =
                "start workflows from `[schedules]`, `[events]` or `[webhooks]` in convoke.toml";
            return Err(Fault::not_found(format!(
                "Conductor's schedules and event handlers are not supported by Convoke: {cure}"
            )));
        }
        if allowed.is_empty() {
            return Err(Fault::not_found("there is no such route: /api/openapi.json lists them"));
        }
        allowed.sort_unstable();
        let allowed = allowed.join(", ");
        let message = format!("this path does not take {}, only {allowed}", request.method);
        let refusal = Fault::new(StatusCode::METHOD_NOT_ALLOWED, message);
        Ok(([(ALLOW, allowed)], refusal.respond(request.uri.path())).into_response())
    }

    fn base(&self, request: &Parts) -> String {
        if let Some(url) = &self.settings.public_url {
            return url.trim_end_matches('/').to_owned();
        }
        let scheme = header(&request.headers, "x-forwarded-proto").or(request.uri.scheme_str());
        let scheme = if scheme == Some("https") { "https" } else { "http" };
        format!("{scheme}://{}", authority(request).as_ref().map_or("localhost", |a| a.as_str()))
    }
}
