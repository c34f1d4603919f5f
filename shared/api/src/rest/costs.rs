//! What a namespace's runs have cost.

use convoke_service::inspect::CostsView;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::body::NoBody;
use crate::context::Context;
use crate::fault::Answer;
use crate::query::items;
use crate::reply::Json;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Period {
    /// The first UTC day, such as 2026-12-01.
    since: Option<String>,
    /// The last.
    until: Option<String>,
    /// Any of day, workflow, model and context.KEY, with commas between them.
    by: Option<String>,
}

pub(crate) async fn sum(
    cx: Context,
    Period { since, until, by }: Period,
    _: NoBody,
) -> Answer<Json<CostsView>> {
    let by = Vec::from_iter(items(by.as_deref()));
    Ok(Json(cx.session.costs().sum(since.as_deref(), until.as_deref(), &by).await?))
}
