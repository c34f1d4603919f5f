//! From a request to its page: match, admit, read the form, run.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use convoke_api::Settings;
use convoke_api::gate::{Access, Answer, Fault, admit_caller, carry_out, check_scope, receive};
use convoke_runtime::Scope;
use convoke_runtime::limits::Allotment;
use convoke_service::Service;

use crate::cross_site;
use crate::pages::refusal;
use crate::routes::{self, Route};
use crate::session::Sessions;
use crate::visit::{Fields, Visit};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const FROM_SCRIPT: &str = "convoke-script";

const USUAL_HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer` a form's Origin would be null.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub(crate) struct Console {
    pub service: Service,
    pub settings: Settings,
    /// `None` on a server with no key.
    pub sessions: Option<Sessions>,
}

impl Console {
    pub fn new(service: Service, settings: Settings) -> Self {
        Self { service, sessions: Sessions::new(&settings), settings }
    }
}

pub(crate) async fn answer(
    State(console): State<Arc<Console>>,
    request: Request,
    api: Next,
) -> Response {
    let Some((route, subject)) = routes::find(request.method(), request.uri().path()) else {
        return api.run(request).await;
    };
    let subject = subject.to_owned();
    let (request, body) = request.into_parts();
    let mut visit = Visit::new(console, request, subject);
    let mut memory = visit
        .console
        .service
        .memory()
        .allot(route.method == Method::POST && ["/runs", "/chat"].contains(&route.path));
    let admitted = admit(&mut visit, route, body, &mut memory).await;
    let visit = Arc::new(visit);
    let answer = match admitted {
        Ok(()) => {
            let line =
                route.is_audited.then(|| format!("{} {}", route.method, visit.request.uri.path()));
            let (session, noted) = (visit.session.clone(), Arc::clone(&visit.noted));
            carry_out(session, line, noted, (route.handler)(Arc::clone(&visit))).await
        }
        Err(fault) => Err(fault),
    };
    let mut response = answer.unwrap_or_else(|fault| match fault.status() {
        StatusCode::UNAUTHORIZED if route.method == Method::GET => visit.send_to_sign_in(),
        _ => refusal::show(&visit, &fault),
    });
    // A script cannot read a redirect without following it, and then could not tell whose error it got.
    if response.status().is_redirection() && visit.request.headers.contains_key(FROM_SCRIPT) {
        *response.status_mut() = StatusCode::OK;
    }
    for (name, value) in USUAL_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// A session stands in for the header, so that the API's rules are the only ones.
async fn admit(visit: &mut Visit, route: &Route, body: Body, memory: &mut Allotment) -> Answer<()> {
    let console = Arc::clone(&visit.console);
    let Console { service, settings, sessions } = &*console;
    if route.method == Method::POST {
        cross_site::check(&visit.request, settings)?;
    }
    let held =
        sessions.as_ref().and_then(|it| it.credential(&visit.request.headers, service.now()));
    if let Some(credential) = held {
        visit.request.headers.insert(header::AUTHORIZATION, credential);
    }
    // The scope is checked last, so that a refusal knows its reader.
    let anyone =
        if route.access == Access::Open { Access::Open } else { Access::Needs(&Scope::ALL) };
    visit.session = service.session(admit_caller(service, settings, anyone, &visit.request).await?);
    visit.is_admitted = route.access != Access::Open;
    if let Some((then, now)) =
        visit.query.get("as").zip(visit.who()).filter(|(then, now)| then != now)
    {
        let why = format!(
            "this page was opened as {then:.200}, and you are now signed in as {now}: reload it"
        );
        return Err(Fault::new(StatusCode::CONFLICT, why));
    }
    if let Access::Needs(scopes) = route.access {
        check_scope(visit.session.caller(), scopes)?;
    }
    if route.method == Method::POST {
        let limit = service.settings().limits.payload_bytes;
        visit.form = Fields::read(
            &receive(body, &visit.request.headers, route.access, limit, memory).await?,
        );
    }
    Ok(())
}
