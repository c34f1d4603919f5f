//! Routes about the server itself.

use axum::http::StatusCode;
use convoke_service::access::{is_named_key, token_for};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::access::holder;
use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;
use crate::reply::{Json, OpenMetrics};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Health {
    healthy: bool,
}

pub(crate) async fn health(_: Context, _: NoQuery, _: NoBody) -> Answer<Json<Health>> {
    Ok(Json(Health { healthy: true }))
}

pub(crate) async fn ready(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Health>> {
    match cx.service.drain().has_begun() {
        true => Err(Fault::new(StatusCode::SERVICE_UNAVAILABLE, "the server is stopping")),
        false => Ok(Json(Health { healthy: true })),
    }
}

/// A `keyId` may come too, and is ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credentials {
    /// The API key.
    // Any value, because the error for a wrong type would quote it.
    #[serde(default)]
    #[schemars(with = "String", !default)]
    key_secret: Value,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Token {
    /// Stands for the key in either header, until the key changes.
    token: String,
}

pub(crate) async fn token(
    cx: Context,
    _: NoQuery,
    Object(given): Object<Credentials>,
) -> Answer<Json<Token>> {
    let key = given.key_secret.as_str().unwrap_or_default();
    if cx.settings.api_key.is_none() && !is_named_key(key) {
        return Err(Fault::not_found("this server has no key, so it needs no token"));
    }
    let token = token_for(key);
    match holder(&cx.service, &cx.settings, &token).await? {
        Some(_) => Ok(Json(Token { token })),
        None => Err(Fault::new(StatusCode::UNAUTHORIZED, "`keySecret` must be an API key")),
    }
}

pub(crate) async fn metrics(cx: Context, _: NoQuery, _: NoBody) -> Answer<OpenMetrics> {
    let why = "this deployment keeps no metrics: see the namespace Convoke in CloudWatch";
    cx.session.metrics().map(OpenMetrics).ok_or_else(|| Fault::not_found(why))
}

pub(crate) async fn openapi(_: Context, _: NoQuery, _: NoBody) -> Answer<Json<Value>> {
    Ok(Json(crate::openapi::document()))
}
