//! What a tree asked, called, was allowed and started.

use std::collections::BTreeMap;

use convoke_api::gate::Answer;
use convoke_runtime::RunId;
use maud::{Markup, html};
use serde_json::Value;

use crate::parts::data::{self, GLIMPSE};
use crate::parts::paging::Paging;
use crate::parts::status::{Status, Tone};
use crate::parts::words::{count, moment, number, short, spoken};
use crate::visit::Visit;

const PAGE: usize = 50;
pub(super) const FAILED: &str = "failed";

pub(super) async fn view(visit: &Visit, id: RunId) -> Answer<Markup> {
    let (mut all, paging) = (visit.session.trees().evidence(id).await?, Paging::of(visit, PAGE)?);
    let (total, failed) = (all.len(), all.iter().filter(|it| has_failed(it)).count());
    let mut kinds = BTreeMap::<_, usize>::new();
    all.iter().for_each(|it| {
        *kinds.entry(it["type"].as_str().unwrap_or_default().to_owned()).or_default() += 1
    });
    let only = visit.query.get("only");
    all.retain(|it| only.is_none_or(|only| it["type"] == only || only == FAILED && has_failed(it)));
    let chip = |name: &str, text: Markup| {
        let is_chosen = only.unwrap_or_default() == name;
        html! { a href=(visit.vary(&[("only", name), ("page", "")])) aria-current=[is_chosen.then_some("true")] { (text) } }
    };
    Ok(html! {
        @if total == 0 { p #none.card.empty { "There is no model call, tool call, verdict or child yet." } } @else {
            nav #kinds.chips aria-label="Filter" {
                (chip("", html! { "All " (number(total)) }))
                @if failed > 0 { (chip(FAILED, html! { (Tone::Bad.sign()) (number(failed)) " failed" })) }
                @for (kind, artifacts) in &kinds { (chip(kind, html! { (count(artifacts, &spoken(kind))) })) }
            }
            div #evidence.card.entries { @for artifact in paging.cut(&all) { (entry(visit, artifact)) } }
        }
        (paging.links(visit, all.len(), "artifact"))
    })
}

fn has_failed(artifact: &Value) -> bool {
    Status::of_artifact(artifact)
        .is_some_and(|status| matches!(status.tone, Tone::Bad | Tone::Warning))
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
                @if let Some(status) = Status::of_artifact(artifact) { (status) } @else { span.tag { (spoken(first(&["verdict"]))) } }
                span.fill.muted { (short(first(&["error", "reason", "comment", "content", "result"]))) }
                @if let Some(by) = artifact["by"].as_str() { span { "by " (short(by)) } }
                span.muted { (short(first(&["workflow"]))) }
                span.muted { (moment(artifact["at"].as_u64().unwrap_or_default())) }
            }
            (data::block(artifact, GLIMPSE, &url))
            p { a href=(url) { "Its task" } }
        }
    }
}
