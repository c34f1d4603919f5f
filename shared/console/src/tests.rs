//! The guards, on every route. `tests/console` has what a browser does with the pages.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use axum::http::header::{CONTENT_SECURITY_POLICY, COOKIE, LOCATION, SET_COOKIE};
use axum::http::{HeaderMap, Method, Request};
use axum::response::Response;
use convoke_api::gate::Access;
use convoke_api::{Oidc, Settings};
use convoke_calls::Reply;
use convoke_embedded::Embedded;
use convoke_runtime::ports::{Executor, HelperProcesses};
use convoke_runtime::{Identity, Parts, Runtime, Scope};
use convoke_service::{Service, Session};
use serde_json::json;
use tempfile::TempDir;
use tower::ServiceExt;

use crate::routes::{ROUTES, Route, is_page};
use crate::session::Sessions;

const KEY: &str = "the-key";
const RUN: &str = "00000000-0000-4000-8000-000000000000";
const HOST: (&str, &str) = ("host", "localhost:8080");
const OWN: (&str, &str) = ("sec-fetch-site", "same-origin");

struct Idle;

#[async_trait]
impl Executor for Idle {
    async fn call(&self, _: &convoke_calls::Request) -> Reply {
        panic!("these tests start no run")
    }

    fn connection_price(&self, _: &convoke_calls::Request) -> Option<f64> {
        None
    }
}

fn settings(key: Option<&str>) -> Settings {
    let (api_key, self_token) = (key.map(Into::into), "own-token".into());
    let (longest_wait, oidc) = (Duration::ZERO, Oidc::default());
    Settings {
        api_key,
        self_token,
        public_url: None,
        longest_wait,
        longest_stream: None,
        largest_reply: None,
        oidc,
    }
}

struct Site {
    session: Session,
    router: Router,
    _dir: TempDir,
}

impl Site {
    fn new(settings: Settings) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let (backend, evaluator) =
            (Embedded::open(dir.path()).unwrap().backend(), HelperProcesses::default());
        let parts = Parts::new(backend, Arc::new(Idle), Arc::new(evaluator), Default::default());
        let service = Service::new(Runtime::new(parts));
        let session = service.session(Identity::operator(true));
        Self { router: crate::router(service, settings), session, _dir: dir }
    }

    async fn send(
        &self,
        method: &Method,
        path: &str,
        headers: &[(&str, &str)],
        form: &str,
    ) -> Response {
        let request = Request::builder().method(method).uri(path);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        self.router
            .clone()
            .oneshot(request.body(Body::from(form.to_owned())).unwrap())
            .await
            .unwrap()
    }

    async fn status(&self, route: &Route, headers: &[(&str, &str)]) -> u16 {
        let reply = self.send(&route.method, &path(route), headers, "").await;
        assert!(reply.headers().contains_key(CONTENT_SECURITY_POLICY), "{}", route.path);
        let is_sent_away = reply
            .headers()
            .get(LOCATION)
            .is_some_and(|to| to.to_str().unwrap().contains("/sign-in"));
        if is_sent_away && route.method == Method::GET { 401 } else { reply.status().as_u16() }
    }

    async fn sign_in(&self, key: &str) -> String {
        let reply = self.send(&Method::POST, "/sign-in", &[HOST, OWN], &format!("key={key}")).await;
        reply.headers()[SET_COOKIE].to_str().unwrap().split(';').next().unwrap().to_owned()
    }

    async fn bearer(&self, scopes: &[Scope], rate: u32) -> String {
        let grant =
            serde_json::from_value(json!({ "actor": "someone", "scopes": scopes, "rate": rate }));
        format!("Bearer {}", self.session.keys().create(grant.unwrap()).await.unwrap().1)
    }
}

fn path(route: &Route) -> String {
    route
        .path
        .replace("{id}", RUN)
        .replace("{taskId}", &format!("{RUN}.0"))
        .replace("{*path}", "1/icon.svg")
}

/// Written apart from the table, so that a route whose rule is missing or too wide fails.
fn scopes_for(route: &Route) -> &'static [Scope] {
    match (route.method.as_str(), route.path.rsplit('/').next().unwrap()) {
        (_, "sign-in" | "sign-out") => &[],
        ("GET", _) if route.path == "/assets/{*path}" => &[],
        (_, "chat") => &[Scope::A2a],
        ("GET", "inbox" | "") => &[Scope::Read, Scope::Approve],
        ("GET", _) => &[Scope::Read],
        (_, "approve" | "deny") => &[Scope::Approve],
        (_, "budget") => &[Scope::Admin],
        _ => &[Scope::Run],
    }
}

fn guarded() -> impl Iterator<Item = &'static Route> {
    ROUTES.iter().filter(|route| !scopes_for(route).is_empty())
}

#[tokio::test]
async fn every_route_takes_its_own_scopes_and_no_others() {
    let site = Site::new(settings(Some(KEY)));
    for route in guarded() {
        assert_ne!(route.access, Access::Open, "{} has no access rule", route.path);
        for stranger in ["", "Bearer wrong", "Bearer own-token"] {
            let status = site.status(route, &[HOST, OWN, ("authorization", stranger)]).await;
            assert_eq!(status, 401, "{} with {stranger:?}", route.path);
        }
    }
    for scope in Scope::ALL {
        let bearer = site.bearer(&[scope], 0).await;
        for route in guarded() {
            let status = site.status(route, &[HOST, OWN, ("authorization", &bearer)]).await;
            let is_allowed = scope == Scope::Admin || scopes_for(route).contains(&scope);
            let expected: &[u16] = match (route.path, scope) {
                ("/", Scope::Approve) => &[303],
                _ if is_allowed => &[200, 400, 404],
                _ => &[403],
            };
            assert!(expected.contains(&status), "{} with {scope:?} gave {status}", route.path);
        }
    }
}

#[tokio::test]
async fn no_form_is_taken_from_another_site() {
    let site = Site::new(settings(Some(KEY)));
    let cookie = site.sign_in(KEY).await;
    let foreign = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://localhost:8081"),
        ("origin", "null"),
        ("accept", "*/*"),
    ];
    for route in ROUTES.iter().filter(|route| route.method != Method::GET) {
        for sign in foreign {
            assert_eq!(
                site.status(route, &[HOST, sign, ("cookie", &cookie)]).await,
                403,
                "{} {sign:?}",
                route.path
            );
        }
        let own = [HOST, ("origin", "http://localhost:8080"), ("cookie", &cookie)];
        assert_ne!(site.status(route, &own).await, 403, "{}", route.path);
    }
}

#[tokio::test]
async fn a_server_with_no_key_answers_only_its_own_host_and_pages() {
    let site = Site::new(settings(None));
    for route in &ROUTES {
        assert!(![401, 403].contains(&site.status(route, &[HOST, OWN]).await), "{}", route.path);
        for headers in [[("host", "example.com"), OWN], [HOST, ("sec-fetch-site", "cross-site")]] {
            assert_eq!(site.status(route, &headers).await, 403, "{} {headers:?}", route.path);
        }
    }
}

#[tokio::test]
async fn every_change_but_a_start_is_audited() {
    let site = Site::new(settings(None));
    let mut sent = Vec::new();
    for route in guarded()
        .filter(|route| route.method == Method::POST && !["/runs", "/chat"].contains(&route.path))
    {
        sent.insert(
            0,
            (format!("POST {}", path(route)), Some(site.status(route, &[HOST, OWN]).await)),
        );
    }
    let log = site.session.audit().entries(None, 100).await.unwrap();
    assert_eq!(
        log.into_iter().map(|entry| (entry.request, entry.status)).collect::<Vec<_>>(),
        sent
    );
}

#[tokio::test]
async fn pages_count_against_the_rate_limit() {
    let site = Site::new(settings(Some(KEY)));
    let bearer = site.bearer(&[Scope::Read], 1).await;
    let mut waits = Vec::new();
    // A new minute may begin between any two.
    for _ in 0..3 {
        let reply = site.send(&Method::GET, "/", &[HOST, ("authorization", &bearer)], "").await;
        waits.push((reply.status().as_u16(), reply.headers().contains_key("retry-after")));
    }
    assert!(waits[0] == (200, false) && waits.contains(&(429, true)), "{waits:?}");
}

#[tokio::test]
async fn a_session_opens_the_console_and_not_the_api() {
    let site = Site::new(settings(Some(KEY)));
    let cookie = site.sign_in(KEY).await;
    for (path, status) in [("/", 200), ("/api/metadata/workflow", 401)] {
        assert_eq!(
            site.send(&Method::GET, path, &[HOST, ("cookie", &cookie)], "").await.status(),
            status
        );
    }
}

#[test]
fn a_session_expires_and_fits_one_deployment() {
    let [ours, theirs] = [KEY, "another"].map(|key| Sessions::new(&settings(Some(key))).unwrap());
    let set = ours.begin("cvk_secret", 0, true).unwrap();
    assert!(set.ends_with("HttpOnly; SameSite=Lax; Secure") && !set.contains("cvk_secret"));
    let jar = |cookie: &str| HeaderMap::from_iter([(COOKIE, cookie.parse().unwrap())]);
    let hours = |count: u64| count * 3_600_000;
    assert_eq!(ours.credential(&jar(&set), hours(11)).unwrap(), "Bearer cvk_secret");
    assert_eq!(ours.credential(&jar(&set), hours(12)), None);
    let their_name = theirs.end(true).split_once('=').unwrap().0.to_owned();
    assert_eq!(
        theirs.credential(&jar(&format!("{their_name}={}", set.split_once('=').unwrap().1)), 0),
        None
    );
}

#[test]
fn a_form_sends_the_browser_only_to_a_page_of_the_console() {
    assert!(["/", "/?q=a", "/inbox?page=2", "/runs/x"].into_iter().all(is_page));
    let elsewhere = [
        "",
        "?q",
        "//example.com",
        "https://example.com/",
        "/runs/a\\b",
        "/?\r\n",
        "/sign-in",
        "/api/keys",
    ];
    assert_eq!(elsewhere.into_iter().find(|target| is_page(target)), None);
}

#[tokio::test]
async fn links_keep_to_the_base_path() {
    let public_url = Some("https://example.com/ops/convoke".to_owned());
    let site = Site::new(Settings { public_url, ..settings(Some(KEY)) });
    for (host, expected) in [
        ("example.com", "/ops/convoke/sign-in?back=%2Fruns%2Fx"),
        ("localhost:8080", "./../sign-in?back=%2Fruns%2Fx"),
    ] {
        assert_eq!(
            site.send(&Method::GET, "/runs/x", &[("host", host)], "").await.headers()[LOCATION],
            expected
        );
    }
}
