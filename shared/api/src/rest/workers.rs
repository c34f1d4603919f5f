//! What workers call: polls, results, logs and queue sizes.

use std::collections::BTreeMap;
use std::time::Duration;

use convoke_runtime::{TaskStatus, TaskView, Update};
use convoke_service::work::Poll;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Data;
use crate::body::{NoBody, Report};
use crate::context::{Context, task_id};
use crate::fault::{Answer, Fault};
use crate::query::{NoQuery, items};
use crate::reply::{Id, Json};

const USUAL_POLL_MILLIS: u64 = 100;
const LONGEST_POLL_MILLIS: u64 = 5_000;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Worker {
    workerid: Option<String>,
    domain: Option<String>,
}

async fn take_one(cx: &Context, task_name: String, by: Worker) -> Answer<Option<Json<TaskView>>> {
    let Worker { workerid: worker, domain } = by;
    let poll = Poll { task_name, domain, worker, most: 1, patience: Duration::ZERO };
    Ok(cx.while_connected(cx.session.polling().poll(&poll)).await?.pop().map(Json))
}

pub(crate) async fn poll(cx: Context, by: Worker, _: NoBody) -> Answer<Option<Json<TaskView>>> {
    take_one(&cx, cx.subject().to_owned(), by).await
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct BatchPoll {
    workerid: Option<String>,
    domain: Option<String>,
    /// The most tasks to take; 1 if it is absent.
    count: Option<usize>,
    /// How many milliseconds to wait, up to 5000; 100 if it is absent.
    timeout: Option<u64>,
}

pub(crate) async fn poll_batch(
    cx: Context,
    query: BatchPoll,
    _: NoBody,
) -> Answer<Json<Vec<TaskView>>> {
    let timeout = query.timeout.unwrap_or(USUAL_POLL_MILLIS);
    if timeout > LONGEST_POLL_MILLIS {
        let message = format!("timeout is over the limit of {LONGEST_POLL_MILLIS} ms: lower it");
        return Err(Fault::invalid(message));
    }
    let poll = Poll {
        task_name: cx.subject().to_owned(),
        domain: query.domain,
        worker: query.workerid,
        most: query.count.unwrap_or(1),
        patience: cx.patience(Duration::from_millis(timeout)),
    };
    if poll.most == 0 {
        return Ok(Json(Vec::new()));
    }
    Ok(Json(cx.while_connected(cx.session.polling().poll(&poll)).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskResult {
    task_id: String,
    workflow_instance_id: Option<String>,
    /// IN_PROGRESS, COMPLETED, FAILED, FAILED_WITH_TERMINAL_ERROR or CANCELED.
    #[schemars(with = "String")]
    status: TaskStatus,
    output_data: Option<Data>,
    reason_for_incompletion: Option<String>,
    /// With IN_PROGRESS: how long until the task is offered again.
    callback_after_seconds: Option<u64>,
    worker_id: Option<String>,
    logs: Option<Vec<Logged>>,
    /// Only restart the response timeout.
    extend_lease: Option<bool>,
}

/// The server notes the time, since clients disagree about its unit.
#[derive(Deserialize, JsonSchema)]
struct Logged {
    log: Option<String>,
}

async fn record(cx: &Context, result: TaskResult) -> Answer<TaskView> {
    let id = task_id(&result.task_id)?;
    let named = result.workflow_instance_id.filter(|run| !run.is_empty());
    if let Some(run) = named.filter(|run| run.parse().ok() != Some(id.run)) {
        return Err(Fault::not_found(format!("run \"{run}\" has no task {id}")));
    }
    let update = Update {
        status: result.status,
        output: result.output_data.unwrap_or_default().into(),
        reason: result.reason_for_incompletion,
        callback: result.callback_after_seconds.unwrap_or(0).saturating_mul(1000),
        extends_lease: result.extend_lease.unwrap_or(false),
    };
    let logs = result.logs.into_iter().flatten().filter_map(|line| line.log).collect();
    Ok(cx.session.tasks().update(id, update, logs).await?)
}

pub(crate) async fn report(
    cx: Context,
    _: NoQuery,
    Report(result): Report<TaskResult>,
) -> Answer<Id> {
    Ok(Id(record(&cx, result).await?.task_id))
}

pub(crate) async fn report_and_poll(
    cx: Context,
    _: NoQuery,
    Report(result): Report<TaskResult>,
) -> Answer<Option<Json<TaskView>>> {
    let is_free = result.status.is_final() && result.extend_lease != Some(true);
    let workerid = result.worker_id.clone();
    let task = record(&cx, result).await?;
    if !is_free {
        return Ok(None);
    }
    let by = Worker { workerid: workerid.or(task.worker_id), domain: task.domain };
    take_one(&cx, task.task_def_name, by).await
}

pub(crate) async fn add_log(cx: Context, _: NoQuery, text: String) -> Answer<()> {
    Ok(cx.session.tasks().add_log(cx.task()?, text).await?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Queue {
    task_type: String,
    domain: Option<String>,
}

pub(crate) async fn queue_size(cx: Context, query: Queue, _: NoBody) -> Answer<Json<u64>> {
    let prefix = query.domain.map(|domain| domain + ":").unwrap_or_default();
    Ok(Json(
        cx.session.polling().queue_sizes().await?.remove(&(prefix + &query.task_type)).unwrap_or(0),
    ))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Queues {
    /// Repeated, or with commas between the types.
    task_type: Option<String>,
}

type Sizes = Json<BTreeMap<String, u64>>;

pub(crate) async fn queue_sizes(cx: Context, query: Queues, _: NoBody) -> Answer<Sizes> {
    let all = cx.session.polling().queue_sizes().await?;
    let size = |name: &str| (name.to_owned(), all.get(name).copied().unwrap_or(0));
    Ok(Json(items(query.task_type.as_deref()).map(size).collect()))
}

pub(crate) async fn all_queues(cx: Context, _: NoQuery, _: NoBody) -> Answer<Sizes> {
    Ok(Json(cx.session.polling().queue_sizes().await?))
}
