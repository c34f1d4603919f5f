//! Why a request was not carried out. A form comes back with what was typed in it.

use axum::http::header::RETRY_AFTER;
use axum::http::{Method, StatusCode};
use axum::response::{Html, IntoResponse, Response};
use convoke_api::gate::Fault;
use maud::{Markup, html};

use crate::parts::forms;
use crate::parts::frame::Page;
use crate::parts::words::{clip, short};
use crate::visit::Visit;

pub(crate) fn show(visit: &Visit, fault: &Fault) -> Response {
    let (status, path) = (fault.status(), visit.request.uri.path());
    if status.is_server_error() {
        tracing::error!(path, "{}", fault.message());
    }
    let (title, why) = match status {
        StatusCode::UNAUTHORIZED => (
            "Signed out",
            "the session has ended: sign in again in another tab, and then send this again",
        ),
        _ if status.is_server_error() => ("Something went wrong", fault.message()),
        _ if visit.request.method == Method::POST => ("That was not done", fault.message()),
        _ => (status.canonical_reason().unwrap_or("Refused"), fault.message()),
    };
    let page = |form: Option<Markup>| {
        let body = html! {
            section.card.narrow.roomy[form.is_some()] {
                h1 { (title) }
                p.refusal role="alert" { (clip(why, 4_000)) }
                @if let Some(form) = form { (form) }
                p.buttons {
                    @if let Some(back) = visit.back() { a href=(visit.url(back, &[])) { "Go back" } }
                    @if !visit.is_admitted && visit.console.sessions.is_some() {
                        a href=(visit.url("/sign-in", &[])) target="_blank" { "Sign in" }
                    }
                }
            }
        };
        Page::still(title, body).render(visit).into_string()
    };
    let fits = |text: &String| visit.console.settings.oversize(text.as_bytes()).is_none();
    let text = Some(page(form_again(visit))).filter(fits).unwrap_or_else(|| page(None));
    let wait = fault.retry_after_seconds().map(|seconds| [(RETRY_AFTER, seconds)]);
    (status, wait, Html(text)).into_response()
}

/// The sign-in form is never sent back, since it holds a key.
fn form_again(visit: &Visit) -> Option<Markup> {
    let path = visit.request.uri.path();
    let verb = path.rsplit('/').next().filter(|last| *last != "runs").unwrap_or("start");
    let field = |(name, value): &(String, String)| match name.as_str() {
        hidden if forms::HIDDEN.contains(&hidden) => forms::hidden(name, value),
        _ => forms::lines(&short(name.split_once(':').map_or(name, |(_, key)| key)), name, value),
    };
    (visit.is_admitted && !visit.form.0.is_empty()).then(|| {
        html! {
            form method="post" action=(visit.action(path)) {
                @for pair in &visit.form.0 { (field(pair)) }
                div.buttons { button.primary { "Try to " (verb) " again" } }
            }
        }
    })
}
