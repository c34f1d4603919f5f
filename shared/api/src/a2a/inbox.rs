//! Where other agents push their tasks' changes. A push only causes a poll; its body is not
//! trusted.

use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use convoke_a2a::{PUSH_TOKEN_HEADER, push_token};
use secrecy::ExposeSecret;

use crate::access::is_same;
use crate::body::Discarded;
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;

pub(crate) async fn receive(cx: Context, _: NoQuery, _: Discarded) -> Answer<()> {
    let token = push_token(cx.settings.self_token.expose_secret(), cx.subject());
    let bearer = (cx.header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' ')))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    if !cx.header(PUSH_TOKEN_HEADER).into_iter().chain(bearer).any(|given| is_same(given, &token)) {
        let message = "this task's push token is missing or wrong: \
                       send `X-A2A-Notification-Token: TOKEN` or `Authorization: Bearer TOKEN`";
        return Err(Fault::new(StatusCode::UNAUTHORIZED, message));
    }
    Ok(cx.service.callbacks().hint(cx.task()?).await?)
}
