//! What `convoke export` and `convoke import` are made of.

use convoke_runtime::runs::Imported;
use convoke_service::transfer::{Import, Part, Piece, Wanted};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::Answer;
use crate::query::NoQuery;
use crate::reply::Json;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Place {
    /// The hash of a definition or release that the run pins, to get its entry and not the run's.
    blob: Option<String>,
    /// Whether to get the entry of the run's thread, and not the run's.
    #[serde(default)]
    thread: bool,
    /// The byte to begin at.
    #[serde(default)]
    from: usize,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Expected {
    /// How many commits the run's entry has.
    commits: usize,
}

pub(crate) async fn origin(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Option<String>>> {
    Ok(Json(cx.session.reader().origin(cx.run()?).await?.map(|id| id.to_string())))
}

pub(crate) async fn export(cx: Context, place: Place, _: NoBody) -> Answer<Json<Piece>> {
    let whole = if place.thread { Wanted::Thread } else { Wanted::Run };
    let wanted = place.blob.as_deref().map_or(whole, Wanted::Blob);
    Ok(Json(cx.session.exports().export(cx.run()?, wanted, place.from).await?))
}

pub(crate) async fn freeze(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<bool>> {
    Ok(Json(cx.session.freezer().freeze(cx.run()?).await?))
}

pub(crate) async fn part(
    cx: Context,
    _: NoQuery,
    Object(part): Object<Part>,
) -> Answer<Json<String>> {
    Ok(Json(cx.session.imports().import_part(&part).await?))
}

pub(crate) async fn import(
    cx: Context,
    _: NoQuery,
    Object(import): Object<Import>,
) -> Answer<Json<Imported>> {
    Ok(Json(cx.session.imports().import(&import).await?))
}

pub(crate) async fn thaw(cx: Context, expected: Expected, _: NoBody) -> Answer<()> {
    Ok(cx.session.freezer().thaw(cx.run()?, expected.commits).await?)
}
