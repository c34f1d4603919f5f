//! Named keys, and the audit log.

use convoke_service::access::{AuditEntry, Grant, Key};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::Answer;
use crate::query::{Count, NoQuery};
use crate::reply::Json;

#[derive(Serialize, JsonSchema)]
pub(crate) struct NewKey {
    #[serde(flatten)]
    key: Key,
    /// The key itself. It is never shown again.
    secret: String,
}

pub(crate) async fn create(
    cx: Context,
    _: NoQuery,
    Object(grant): Object<Grant>,
) -> Answer<Json<NewKey>> {
    let (key, secret) = cx.session.keys().create(grant).await?;
    cx.note(format!("key {}: {}", key.id, serde_json::json!(key.grant)));
    Ok(Json(NewKey { key, secret }))
}

pub(crate) async fn list(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<Key>>> {
    Ok(Json(cx.session.keys().list().await?))
}

pub(crate) async fn revoke(cx: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    Ok(cx.session.keys().revoke(cx.subject()).await?)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Earlier {
    /// Only the entries with a lower `number`.
    before: Option<u64>,
    /// By default 50, and at most 1,000.
    count: Option<usize>,
}

pub(crate) async fn audit(cx: Context, query: Earlier, _: NoBody) -> Answer<Json<Vec<AuditEntry>>> {
    Ok(Json(cx.session.audit().entries(query.before, Count { count: query.count }.most()).await?))
}
