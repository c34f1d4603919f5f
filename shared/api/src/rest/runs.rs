//! Reading one run, or one task.

use convoke_runtime::{Json as Shared, LogLine, Millis, Plan, Run, RunView, TaskView};
use convoke_service::inspect::CommitView;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Hits;
use super::updates::task_status;
use crate::body::NoBody;
use crate::context::Context;
use crate::fault::Answer;
use crate::query::{Flag, NoQuery, items};
use crate::reply::Json;

const USUAL_PAGE: usize = 15;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Read {
    /// True if it is absent.
    include_tasks: Option<Flag>,
}

pub(crate) async fn read(cx: Context, query: Read, _: NoBody) -> Answer<Json<RunView>> {
    let with_tasks = query.include_tasks.is_none_or(|Flag(wanted)| wanted);
    Ok(Json(
        cx.session.reader().read(cx.run()?, |run, plan| RunView::of(run, plan, with_tasks)).await?,
    ))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Included {
    include_output: Flag,
    include_variables: Flag,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkflowStatus {
    workflow_id: String,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Shared>,
    #[serde(skip_serializing_if = "Option::is_none")]
    variables: Option<Shared>,
    /// The first attempt of the task that started it, in whatever way.
    #[serde(skip_serializing_if = "Option::is_none")]
    started_by_task_id: Option<String>,
    /// The runs that were forked from it. Only a run that ended without completing lists them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    forks: Vec<String>,
}

pub(crate) async fn status(
    cx: Context,
    query: Included,
    _: NoBody,
) -> Answer<Json<WorkflowStatus>> {
    let look = |run: &Run, _: &Plan| WorkflowStatus {
        workflow_id: run.id.to_string(),
        status: run.status.as_str(),
        correlation_id: run.start.correlation_id.clone(),
        output: query.include_output.0.then(|| run.output.clone()),
        variables: query.include_variables.0.then(|| run.variables.clone()),
        started_by_task_id: run.start.origin.map(|origin| origin.to_string()),
        forks: Vec::new(),
    };
    let (id, reader) = (cx.run()?, cx.session.reader());
    let (mut status, may_retry) =
        reader.glance(id, |run, plan| (look(run, plan), run.outcome().is_some())).await?;
    if may_retry {
        status.forks = reader.forks(id).await?.iter().map(ToString::to_string).collect();
    }
    Ok(Json(status))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Paging {
    /// How many to pass over.
    #[serde(default)]
    start: usize,
    /// 15 if it is absent.
    count: Option<usize>,
    /// Only tasks with these statuses, which have commas between them.
    status: Option<String>,
}

pub(crate) async fn tasks(cx: Context, query: Paging, _: NoBody) -> Answer<Json<Hits<TaskView>>> {
    let wanted = items(query.status.as_deref()).map(task_status).collect::<Answer<Vec<_>>>()?;
    let look = |run: &Run, plan: &Plan| {
        let matching = || {
            run.shown_tasks().filter(|(_, task)| wanted.is_empty() || wanted.contains(&task.status))
        };
        let page = matching().skip(query.start).take(query.count.unwrap_or(USUAL_PAGE));
        let results = page.map(|(number, _)| TaskView::of(run, plan, number)).collect();
        Hits::new(matching().count() as u64, None, results)
    };
    Ok(Json(cx.session.reader().read(cx.run()?, look).await?))
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Commits {
    /// The number of the first commit.
    #[serde(default)]
    from: u64,
    /// The most commits; 1,000 if it is absent. Large ones make a page shorter.
    count: Option<usize>,
}

pub(crate) async fn events(
    cx: Context,
    query: Commits,
    _: NoBody,
) -> Answer<Json<Vec<CommitView>>> {
    Ok(Json(
        cx.session.reader().commits(cx.run()?, query.from, query.count.unwrap_or(1_000)).await?,
    ))
}

pub(crate) async fn task(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<TaskView>> {
    Ok(Json(cx.session.tasks().get(cx.task()?).await?.0))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TaskLog {
    log: String,
    task_id: String,
    created_time: Millis,
}

pub(crate) async fn log(cx: Context, _: NoQuery, _: NoBody) -> Answer<Option<Json<Vec<TaskLog>>>> {
    let (task, lines) = cx.session.tasks().get(cx.task()?).await?;
    let view = |LogLine { at, text }| TaskLog {
        log: text,
        task_id: task.task_id.clone(),
        created_time: at,
    };
    Ok((!lines.is_empty()).then(|| Json(lines.into_iter().map(view).collect())))
}
