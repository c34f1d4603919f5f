//! Trading a key for a session, and ending one.

use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, SET_COOKIE};
use axum::response::{IntoResponse, Response};
use convoke_api::gate::{Access, Answer, admit_caller};
use convoke_runtime::Scope;
use maud::html;

use crate::parts::forms;
use crate::parts::frame::Page;
use crate::session::bearer;
use crate::visit::Visit;

pub(crate) async fn show(visit: &Visit) -> Answer<Response> {
    match visit.console.sessions {
        Some(_) => page(visit, visit.query.get("back"), None),
        None => Ok(visit.send_to("/", &[])),
    }
}

pub(crate) async fn enter(visit: &Visit) -> Answer<Response> {
    let console = &visit.console;
    let Some(sessions) = &console.sessions else { return Ok(visit.send_to("/", &[])) };
    let key = visit.form.get("key").unwrap_or_default().trim();
    // Only the key that was typed may count, and no session that came with it.
    let mut request = visit.request.clone();
    request.headers.clear();
    request.headers.extend(bearer(key).map(|credential| (AUTHORIZATION, credential)));
    let access = Access::Needs(&[Scope::Read, Scope::Approve]);
    match admit_caller(&console.service, &console.settings, access, &request).await {
        Ok(who) => {
            let cookie = sessions.begin(key, console.service.now(), visit.is_https())?;
            let home = if who.may(Scope::Read) { visit.back().unwrap_or("/") } else { "/inbox" };
            Ok(([(SET_COOKIE, cookie)], visit.send_to(home, &[])).into_response())
        }
        Err(fault) => {
            let is_unknown = fault.status() == StatusCode::UNAUTHORIZED;
            let why = if is_unknown {
                "that key is wrong, has expired or was revoked"
            } else {
                fault.message()
            };
            Ok((fault.status(), page(visit, visit.back(), Some(why))?).into_response())
        }
    }
}

pub(crate) async fn leave(visit: &Visit) -> Answer<Response> {
    let cookie = visit.console.sessions.as_ref().map(|it| [(SET_COOKIE, it.end(visit.is_https()))]);
    Ok((cookie, visit.send_to("/sign-in", &[])).into_response())
}

fn page(visit: &Visit, back: Option<&str>, refusal: Option<&str>) -> Answer<Response> {
    let body = html! {
        form.card.narrow method="post" action=(visit.url("/sign-in", &[])) {
            h1 { "Sign in" }
            @if let Some(why) = refusal { p.refusal role="alert" { (why) } }
            (forms::hidden("back", back.unwrap_or_default()))
            label.field {
                span { "Key" }
                input type="password" name="key" required autofocus autocomplete="current-password";
            }
            div.buttons { button.primary { "Sign in" } }
            p.muted { "Use one that " code { "convoke keys create" } " made, or the server's own." }
        }
    };
    Page::still("Sign in", body).show(visit)
}
