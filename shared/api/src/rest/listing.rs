//! Finding runs.

use std::collections::BTreeMap;

use convoke_runtime::ports::{Comparison, Field, Search, Summary, Term};
use convoke_runtime::{Error, RunStatus, RunView};
use futures_util::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Hits, search_query};
use crate::body::{Batch, NoBody, Object};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::Flag;
use crate::reply::{Json, timestamp};

const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 5_000;
const READ_AT_ONCE: usize = 16;
const MOST_CORRELATION_IDS: usize = 100;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Wanted {
    /// Terms joined by AND: `field = v` (`*` is a wildcard), `field > n`, `field < n` or
    /// `field IN (a, b)`. The fields are workflowId, workflowType, version, status, correlationId,
    /// parentWorkflowId, startTime, updateTime, endTime and context.KEY. Times are in milliseconds.
    pub query: Option<String>,
    /// Text in the id, name or correlation id, or near the start of the input, output or reason.
    pub free_text: Option<String>,
    /// `field`, `field:ASC` or `field:DESC`; `startTime:DESC` if it is absent.
    pub sort: Option<String>,
    /// How many to pass over.
    #[serde(default)]
    pub start: usize,
    /// Up to 5000; 100 if it is absent.
    pub size: Option<usize>,
}

impl Wanted {
    pub fn search(self) -> Answer<Search> {
        let most = self.size.unwrap_or(USUAL_PAGE);
        if most > LARGEST_PAGE {
            let message = format!("size is over the limit of {LARGEST_PAGE}: page with start");
            return Err(Fault::invalid(message));
        }
        let terms = search_query::terms(&self.query.unwrap_or_default()).map_err(Fault::invalid)?;
        let (sort, descending) =
            search_query::order(self.sort.as_deref()).map_err(Fault::invalid)?;
        let text = self.free_text.as_deref().and_then(search_query::free_text);
        Ok(Search { terms, text, sort, descending, skip: self.start, most })
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkflowSummary {
    workflow_id: String,
    workflow_type: String,
    version: u32,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_workflow_id: Option<String>,
    start_time: Option<String>,
    update_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_time: Option<String>,
    /// In milliseconds; 0 while the run is open.
    execution_time: u64,
    /// JSON, cut short if it is long, as is `output`.
    input: String,
    output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason_for_incompletion: Option<String>,
    /// With commas between them.
    failed_reference_task_names: String,
    priority: u8,
    /// What the run itself waits for from a person: `approval`, `answer` or `both`.
    #[serde(skip_serializing_if = "Option::is_none")]
    asks: Option<String>,
}

impl From<Summary> for WorkflowSummary {
    fn from(summary: Summary) -> Self {
        Self {
            workflow_id: summary.run.to_string(),
            workflow_type: summary.name,
            version: summary.version,
            status: summary.status.as_str(),
            correlation_id: summary.correlation_id,
            parent_workflow_id: summary.parent.map(|id| id.to_string()),
            start_time: timestamp(summary.started),
            update_time: timestamp(summary.updated),
            end_time: timestamp(summary.ended),
            execution_time: summary.ended.saturating_sub(summary.started),
            input: summary.input,
            output: summary.output,
            reason_for_incompletion: summary.reason,
            failed_reference_task_names: summary.failed_refs.join(","),
            priority: summary.priority,
            asks: summary.asks,
        }
    }
}

pub(crate) async fn summaries(
    cx: Context,
    wanted: Wanted,
    _: NoBody,
) -> Answer<Json<Hits<WorkflowSummary>>> {
    let page = cx.session.reader().search(&wanted.search()?).await?;
    let results = page.runs.into_iter().map(WorkflowSummary::from).collect();
    Ok(Json(Hits::new(page.total, page.rest, results)))
}

pub(crate) async fn runs(cx: Context, wanted: Wanted, _: NoBody) -> Answer<Json<Hits<RunView>>> {
    let page = cx.session.reader().search(&wanted.search()?).await?;
    Ok(Json(Hits::new(page.total, page.rest, load(&cx, page.runs, false).await?)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Running {
    /// 1 if it is absent.
    version: Option<u32>,
    /// Only runs that started after this time, in milliseconds.
    start_time: Option<u64>,
    /// Only runs that started before this time.
    end_time: Option<u64>,
}

pub(crate) async fn running(cx: Context, query: Running, _: NoBody) -> Answer<Json<Vec<String>>> {
    let mut terms = vec![is_open(), Term::one_of(Field::Version, [query.version.unwrap_or(1)])];
    let bounds = [query.start_time.map(Comparison::Above), query.end_time.map(Comparison::Below)];
    let started = |comparison| Term { field: Field::Started, comparison };
    terms.extend(bounds.into_iter().flatten().map(started));
    Ok(Json(
        all_of(&cx, &[cx.subject().to_owned()], terms)
            .await?
            .iter()
            .map(|each| each.run.to_string())
            .collect(),
    ))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Correlated {
    include_closed: Flag,
    include_tasks: Flag,
}

pub(crate) async fn correlated(
    cx: Context,
    query: Correlated,
    _: NoBody,
) -> Answer<Json<Vec<RunView>>> {
    query.runs(&cx, &[cx.subject().to_owned()], cx.segment("correlationId")).await.map(Json)
}

pub(crate) async fn correlated_with_each(
    cx: Context,
    query: Correlated,
    Batch(ids, _): Batch<String>,
) -> Answer<Json<BTreeMap<String, Vec<RunView>>>> {
    let ids = ids.iter().map(|id| id.as_str().map(str::to_owned)).collect::<Option<_>>();
    let ids = ids.ok_or_else(|| Fault::invalid("each correlation id must be text"))?;
    query.runs_by_id(&cx, &[cx.subject().to_owned()], ids).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CorrelatedBatch {
    correlation_ids: Vec<String>,
    workflow_names: Vec<String>,
}

pub(crate) async fn correlated_in_any(
    cx: Context,
    query: Correlated,
    Object(batch): Object<CorrelatedBatch>,
) -> Answer<Json<BTreeMap<String, Vec<RunView>>>> {
    query.runs_by_id(&cx, &batch.workflow_names, batch.correlation_ids).await
}

impl Correlated {
    async fn runs_by_id(
        &self,
        cx: &Context,
        names: &[String],
        ids: Vec<String>,
    ) -> Answer<Json<BTreeMap<String, Vec<RunView>>>> {
        if ids.len().max(names.len()) > MOST_CORRELATION_IDS {
            return Err(Fault::invalid(format!(
                "the list is over the limit of {MOST_CORRELATION_IDS} ids: split it"
            )));
        }
        let mut found = BTreeMap::new();
        for id in ids {
            let runs = self.runs(cx, names, &id).await?;
            found.insert(id, runs);
        }
        Ok(Json(found))
    }

    async fn runs(
        &self,
        cx: &Context,
        names: &[String],
        correlation_id: &str,
    ) -> Answer<Vec<RunView>> {
        let mut terms = vec![Term::one_of(Field::CorrelationId, [correlation_id])];
        terms.extend((!self.include_closed.0).then(is_open));
        load(cx, all_of(cx, names, terms).await?, self.include_tasks.0).await
    }
}

fn is_open() -> Term {
    Term::one_of(Field::Status, [RunStatus::Running.as_str(), RunStatus::Paused.as_str()])
}

async fn all_of(cx: &Context, names: &[String], mut terms: Vec<Term>) -> Answer<Vec<Summary>> {
    terms.push(Term::one_of(Field::Name, names));
    let (sort, most) = (Field::Started, usize::MAX);
    let search = Search { terms, text: None, sort, descending: false, skip: 0, most };
    Ok(cx.session.reader().search_all(&search).await?.runs)
}

/// Leaves out the runs that were removed after the index listed them.
async fn load(cx: &Context, found: Vec<Summary>, with_tasks: bool) -> Answer<Vec<RunView>> {
    let reads = stream::iter(found).map(|summary| async move {
        match cx
            .session
            .reader()
            .read(summary.run, |run, plan| RunView::of(run, plan, with_tasks))
            .await
        {
            Err(Error::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    });
    let views: Vec<_> = cx.while_connected(reads.buffered(READ_AT_ONCE).try_collect()).await?;
    Ok(views.into_iter().flatten().collect())
}
