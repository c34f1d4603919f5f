//! Reading and finding agents' runs.

use convoke_runtime::ports::{Field, Term};
use convoke_runtime::sdk::SDK;
use convoke_runtime::views::sdk::ending;
use convoke_runtime::{Run, RunView};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::body::NoBody;
use crate::context::Context;
use crate::fault::Answer;
use crate::query::NoQuery;
use crate::reply::Json;
use crate::rest::Hits;
use crate::rest::listing::{Wanted, WorkflowSummary};

const USUAL_PAGE: usize = 20;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Agent{T}")]
pub(crate) struct Execution<T> {
    execution_id: String,
    agent_name: String,
    /// Of the run's own model calls. A list has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    token_usage: Option<Value>,
    #[serde(flatten)]
    run: T,
}

pub(crate) async fn read(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<Execution<RunView>>> {
    let look = |run: &Run, plan: &_| {
        let ((status, output), used) = (ending(run, plan), run.usage());
        let output = output.unwrap_or(json!({})).into();
        Execution {
            execution_id: run.id.to_string(),
            agent_name: run.start.name.clone(),
            token_usage: Some(json!({
                "promptTokens": used.input_tokens,
                "completionTokens": used.output_tokens,
                "totalTokens": used.tokens(),
            })),
            run: RunView { status: status.as_str(), output, ..RunView::of(run, plan, true) },
        }
    };
    Ok(Json(cx.session.reader().read(cx.run()?, look).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Filter {
    agent_name: Option<String>,
    status: Option<String>,
    session_id: Option<String>,
    /// As in the search for runs, like `sort` and `start`.
    free_text: Option<String>,
    sort: Option<String>,
    #[serde(default)]
    start: usize,
    /// 20 if it is absent.
    size: Option<usize>,
}

pub(crate) async fn search(
    cx: Context,
    it: Filter,
    _: NoBody,
) -> Answer<Json<Hits<Execution<WorkflowSummary>>>> {
    let Filter { free_text, sort, start, size, .. } = it;
    let mut search =
        Wanted { query: None, free_text, sort, start, size: size.or(Some(USUAL_PAGE)) }.search()?;
    let equal = [
        (Field::Name, it.agent_name),
        (Field::Status, it.status),
        (Field::CorrelationId, it.session_id),
    ];
    search
        .terms
        .extend(equal.into_iter().filter_map(|(field, value)| Some(Term::one_of(field, [value?]))));
    search.terms.push(Term::one_of(Field::Label(SDK.to_owned()), ["conductor", "openai"]));
    let page = cx.session.reader().search(&search).await?;
    let results = page.runs.into_iter().map(|summary| Execution {
        execution_id: summary.run.to_string(),
        agent_name: summary.name.clone(),
        token_usage: None,
        run: summary.into(),
    });
    Ok(Json(Hits::new(page.total, page.rest, results.collect())))
}
