//! Erasing runs.

use convoke_service::control::{Erased, Progress};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::{Flag, NoQuery};
use crate::reply::Json;

pub(crate) async fn remove(cx: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    Ok(cx.session.erasures().remove(cx.run()?).await?)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reach {
    /// What the erasure of one of the run's labels would take, which begins at its root.
    as_labelled: Flag,
}

pub(crate) async fn reach(cx: Context, query: Reach, _: NoBody) -> Answer<Json<Vec<String>>> {
    let runs = cx.session.erasures().reach(cx.run()?, query.as_labelled.0).await?;
    Ok(Json(runs.iter().map(ToString::to_string).collect()))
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
    from: Progress,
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
