//! What a tree asked, called, was allowed and started.

use convoke_api::gate::Answer;
use convoke_runtime::RunId;
use maud::{Markup, html};
use serde_json::Value;

use crate::parts::data::{self, GLIMPSE};
use crate::parts::paging::Paging;
use crate::parts::words::{moment, short, spoken};
use crate::visit::Visit;

const PAGE: usize = 50;

pub(super) async fn view(visit: &Visit, id: RunId) -> Answer<Markup> {
    let (all, paging) = (visit.session.trees().evidence(id).await?, Paging::of(visit, PAGE)?);
    Ok(html! {
        @if all.is_empty() { p #none.card.empty { "There is no model call, tool call, verdict or child yet." } }
        @else { div #evidence.card.entries { @for artifact in paging.cut(&all) { (entry(visit, artifact)) } } }
        (paging.links(visit, all.len(), "artifact"))
    })
}

fn entry(visit: &Visit, artifact: &Value) -> Markup {
    let first =
        |keys: &[&str]| keys.iter().find_map(|key| artifact[key].as_str()).unwrap_or_default();
    let (kind, task) = (first(&["type"]), first(&["taskId"]));
    let url = task.parse().map(|task| visit.task_url(task)).unwrap_or_default();
    html! {
        details id={ (kind) "-" (task) "-" (artifact["at"]) } {
            summary {
                span.kind { (spoken(kind)) }
                strong { (short(first(&["tool", "model", "childWorkflow", "step", "reference"]))) }
                span.tag { (spoken(first(&["verdict", "outcome", "status"]))) }
                span.fill.muted { (short(first(&["error", "reason", "comment", "content", "result"]))) }
                span.muted { (short(first(&["workflow"]))) }
                span.muted { (moment(artifact["at"].as_u64().unwrap_or_default())) }
            }
            (data::block(artifact, GLIMPSE, &url))
            p { a href=(url) { "Its task" } }
        }
    }
}
