//! Starting runs.

use std::time::Duration;

use convoke_runtime::{Input, RunView, StartRequest};
use convoke_service::control::TestRequest;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Data;
use super::outcome::{Outcome, ReturnStrategy, Wanted};
use crate::body::Object;
use crate::context::Context;
use crate::fault::Answer;
use crate::query::{NoQuery, items};
use crate::reply::{Changed, Id, Json};

const USUAL_WAIT_SECONDS: u64 = 10;

pub(crate) async fn start(
    cx: Context,
    _: NoQuery,
    Object(request): Object<StartRequest>,
) -> Answer<Id> {
    let request = StartRequest { traceparent: cx.traceparent(), ..request };
    Ok(Id(cx.session.starts().start(&request).await?.to_string()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ByName {
    /// The highest if it is absent or 0.
    version: Option<u32>,
    correlation_id: Option<String>,
    /// From 0 to 99.
    priority: Option<u8>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Given(#[schemars(with = "Data")] Input);

pub(crate) async fn start_by_name(
    cx: Context,
    ByName { version, correlation_id, priority }: ByName,
    Object(Given(input)): Object<Given>,
) -> Answer<Id> {
    let name = cx.subject().to_owned();
    let request =
        StartRequest { name, version, input, correlation_id, priority, ..StartRequest::default() };
    start(cx, NoQuery {}, Object(request)).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Execute {
    /// Only echoed. To deduplicate, give the body an `idempotencyKey`.
    request_id: Option<String>,
    /// Task references, with commas between them. The wait ends when any of those tasks does.
    wait_until_task_ref: Option<String>,
    /// 10 if it is absent or 0. The deployment may allow less.
    wait_for_seconds: Option<u64>,
    #[serde(default)]
    return_strategy: ReturnStrategy,
}

pub(crate) async fn execute(
    cx: Context,
    query: Execute,
    Object(request): Object<StartRequest>,
) -> Answer<Changed<Outcome>> {
    let (name, version) = (cx.subject().to_owned(), Some(cx.version()?));
    let traceparent = cx.traceparent();
    let request = StartRequest { name, version, traceparent, ..request };
    // The Python client writes no reference as `None`.
    let references = query.wait_until_task_ref.filter(|written| written != "None");
    let seconds = query.wait_for_seconds.filter(|&seconds| seconds > 0);
    let wanted = Wanted {
        references: items(references.as_deref()).map(str::to_owned).collect(),
        longest: Duration::from_secs(seconds.unwrap_or(USUAL_WAIT_SECONDS)),
        strategy: query.return_strategy,
        request_id: query.request_id,
    };
    cx.session.starts().execute(&request, |id| wanted.wait(&cx, id)).await?
}

pub(crate) async fn test(
    cx: Context,
    _: NoQuery,
    Object(test): Object<TestRequest>,
) -> Answer<Json<RunView>> {
    Ok(Json(cx.while_connected(cx.session.dry_runs().play(test)).await?))
}
