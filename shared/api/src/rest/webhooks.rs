//! Signed posts that start runs. The signature stands in for a key.

use convoke_runtime::RunId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::body::Signed;
use crate::context::Context;
use crate::fault::Answer;
use crate::query::NoQuery;
use crate::reply::Json;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Receipt {
    /// The event's run, new or not. Null if the webhook's `match` leaves the event out.
    #[schemars(with = "Option<String>")]
    workflow_id: Option<RunId>,
}

pub(crate) async fn receive(
    cx: Context,
    _: NoQuery,
    Signed(body): Signed,
) -> Answer<Json<Receipt>> {
    let workflow_id =
        cx.service.webhooks().receive(cx.subject(), |name| cx.header(name), &body).await?;
    Ok(Json(Receipt { workflow_id }))
}
