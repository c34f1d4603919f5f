//! Erasing runs.

use convoke_service::control::Erased;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;
use crate::reply::Json;

pub(crate) async fn remove(cx: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    Ok(cx.session.erasures().remove(cx.run()?).await?)
}

pub(crate) async fn reach(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Vec<String>>> {
    Ok(Json(
        cx.session.erasures().reach(cx.run()?).await?.iter().map(ToString::to_string).collect(),
    ))
}

pub(crate) async fn erase(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Erased>> {
    Ok(Json(cx.session.erasures().erase(cx.run()?).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Label {
    /// A key of the runs' context.
    key: String,
    value: String,
    /// The `next` of the reply before.
    #[serde(default)]
    from: u64,
}

pub(crate) async fn erase_label(
    cx: Context,
    _: NoQuery,
    Object(it): Object<Label>,
) -> Answer<Json<Erased>> {
    // A search takes a run that lacks the label for one whose value is empty.
    if it.key.is_empty() || it.value.is_empty() {
        return Err(Fault::invalid("a label needs both a `key` and a `value`"));
    }
    cx.note(format!("a value of the label {:.128}", it.key));
    Ok(Json(cx.session.erasures().erase_label(&it.key, &it.value, it.from).await?))
}
