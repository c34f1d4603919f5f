//! Checking a deployment, and redriving its dead letters.

use std::collections::BTreeMap;
use std::time::Duration;

use convoke_service::doctor::Finding;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::Answer;
use crate::query::NoQuery;
use crate::reply::Json;

const LONGEST_PROBE: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Examination {
    /// Whether to make one small paid call to each model that is in use.
    #[serde(default)]
    call_models: bool,
}

pub(crate) async fn doctor(
    cx: Context,
    _: NoQuery,
    Object(asked): Object<Examination>,
) -> Answer<Json<Vec<Finding>>> {
    Ok(Json(
        cx.service
            .doctor(&cx.session)
            .examine(asked.call_models, cx.patience(LONGEST_PROBE))
            .await?,
    ))
}

pub(crate) async fn redrive(
    cx: Context,
    _: NoQuery,
    _: NoBody,
) -> Answer<Json<BTreeMap<&'static str, u64>>> {
    Ok(Json(cx.service.doctor(&cx.session).redrive().await?))
}
