//! Commands to a run that has started.

use convoke_runtime::Budget;
use convoke_service::control::{ForkRequest, RepeatedCall};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Data;
use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::{Flag, NoQuery};
use crate::reply::{Id, Json, NoContent};

pub(crate) async fn pause(cx: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    Ok(cx.session.controls().pause(cx.run()?).await?)
}

pub(crate) async fn resume(cx: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    Ok(cx.session.controls().resume(cx.run()?).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Retry {
    /// Retry a failed child run, instead of starting another. A flow's children always are.
    #[serde(default)]
    resume_subworkflow_tasks: Flag,
}

pub(crate) async fn retry(cx: Context, query: Retry, _: NoBody) -> Answer<NoContent> {
    cx.session.controls().retry(cx.run()?, query.resume_subworkflow_tasks.0).await?;
    Ok(NoContent)
}

/// The body is a flow's `budget`.
pub(crate) async fn raise_budget(
    cx: Context,
    _: NoQuery,
    Object(to): Object<Data>,
) -> Answer<NoContent> {
    let written = to.into();
    let to = Budget::read(&written).map_err(Fault::invalid)?;
    cx.note(format!("{:.200}", written.to_string()));
    cx.session.raise_budget(cx.run()?, to).await?;
    Ok(NoContent)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Restart {
    /// Move to the highest version that is registered now.
    #[serde(default)]
    use_latest_definitions: Flag,
}

pub(crate) async fn restart(cx: Context, query: Restart, _: NoBody) -> Answer<NoContent> {
    cx.session.controls().restart(cx.run()?, query.use_latest_definitions.0).await?;
    Ok(NoContent)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RerunRequest {
    /// From the top if it is absent.
    re_run_from_task_id: Option<String>,
    task_input: Option<Data>,
    workflow_input: Option<Data>,
    correlation_id: Option<String>,
}

pub(crate) async fn rerun(
    cx: Context,
    _: NoQuery,
    Object(request): Object<RerunRequest>,
) -> Answer<Id> {
    let id = cx.run()?;
    let RerunRequest { re_run_from_task_id, task_input, workflow_input, correlation_id } = request;
    let from = re_run_from_task_id.filter(|from| !from.is_empty()).map(|from| {
        from.parse().map_err(|_| Fault::invalid(format!("run {id} has no task \"{from}\"")))
    });
    cx.session
        .controls()
        .rerun(id, from.transpose()?, task_input, workflow_input, correlation_id)
        .await?;
    Ok(Id(id.to_string()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ForkPoint {
    from_task_ref: String,
    /// The version that the fork is to use, or 0 for the highest. Without it, the run's own.
    version: Option<u32>,
}

pub(crate) async fn repeated_calls(
    cx: Context,
    from: ForkPoint,
    _: NoBody,
) -> Answer<Json<Vec<RepeatedCall>>> {
    Ok(Json(cx.session.forks().repeated_calls(cx.run()?, &from.from_task_ref, from.version).await?))
}

pub(crate) async fn fork(
    cx: Context,
    _: NoQuery,
    Object(request): Object<ForkRequest>,
) -> Answer<Id> {
    let fork = cx.session.forks().fork(cx.run()?, request).await?;
    cx.note(format!("run {fork}"));
    Ok(Id(fork.to_string()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SkipRequest {
    /// What later tasks see as the skipped task's output.
    task_output: Option<Data>,
}

pub(crate) async fn skip(
    cx: Context,
    _: NoQuery,
    Object(request): Object<SkipRequest>,
) -> Answer<()> {
    Ok(cx.session.controls().skip(cx.run()?, cx.segment("ref"), request.task_output).await?)
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Terminate {
    reason: Option<String>,
}

pub(crate) async fn terminate(cx: Context, query: Terminate, _: NoBody) -> Answer<()> {
    Ok(cx.session.controls().terminate(cx.run()?, query.reason).await?)
}

pub(crate) async fn cancel(cx: Context, query: Terminate, _: NoBody) -> Answer<()> {
    Ok(cx.session.controls().cancel(cx.run()?, query.reason).await?)
}

pub(crate) async fn kill(cx: Context, query: Terminate, _: NoBody) -> Answer<()> {
    Ok(cx.session.controls().kill(cx.run()?, query.reason).await?)
}
