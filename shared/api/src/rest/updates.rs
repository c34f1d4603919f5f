//! Updates to a task by someone who knows its run but not its id.

use std::time::Duration;

use convoke_runtime::{RunView, TaskId, TaskStatus};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Data;
use super::outcome::{Outcome, ReturnStrategy, Wanted};
use crate::body::Object;
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;
use crate::reply::{Changed, Id, Json};

const USUAL_WAIT_MILLIS: u64 = 5_000;

pub(super) fn task_status(written: &str) -> Answer<TaskStatus> {
    serde_json::from_value(written.to_ascii_uppercase().into())
        .map_err(|error| Fault::invalid(format!("for the task's status, {error}")))
}

async fn update(cx: &Context, output: Data) -> Answer<TaskId> {
    let (id, status) = (cx.run()?, task_status(cx.segment("status"))?);
    Ok(cx.session.tasks().update_by_reference(id, cx.segment("ref"), status, output).await?)
}

pub(crate) async fn by_reference(
    cx: Context,
    _: NoQuery,
    Object(output): Object<Data>,
) -> Answer<Id> {
    Ok(Id(update(&cx, output).await?.to_string()))
}

pub(crate) async fn by_reference_sync(
    cx: Context,
    _: NoQuery,
    Object(output): Object<Data>,
) -> Answer<Changed<RunView>> {
    let id = update(&cx, output).await?.run;
    Ok(Changed(
        id,
        Json(cx.session.reader().read(id, |run, plan| RunView::of(run, plan, true)).await?),
    ))
}

async fn update_wait(cx: &Context, output: Data) -> Answer<()> {
    let (id, status) = (cx.run()?, task_status(cx.segment("status"))?);
    let missing = || Fault::not_found(format!("no WAIT task is open in run {id} or its children"));
    let wait = cx.session.waits().open_wait(id).await?.ok_or_else(missing)?;
    // Update by reference, so that the second of two simultaneous signals gets an error.
    let reference = cx.session.tasks().get(wait).await?.0.reference_task_name;
    Ok(cx
        .session
        .tasks()
        .update_by_reference(wait.run, &reference, status, output)
        .await
        .map(drop)?)
}

pub(crate) async fn signal(cx: Context, _: NoQuery, Object(output): Object<Data>) -> Answer<()> {
    update_wait(&cx, output).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Signal {
    #[serde(default)]
    return_strategy: ReturnStrategy,
    /// 5000 if it is absent. The deployment may allow less.
    timeout_millis: Option<u64>,
}

pub(crate) async fn signal_sync(
    cx: Context,
    query: Signal,
    Object(output): Object<Data>,
) -> Answer<Changed<Outcome>> {
    update_wait(&cx, output).await?;
    let wanted = Wanted {
        references: Vec::new(),
        longest: Duration::from_millis(query.timeout_millis.unwrap_or(USUAL_WAIT_MILLIS)),
        strategy: query.return_strategy,
        request_id: None,
    };
    wanted.wait(&cx, cx.run()?).await
}
