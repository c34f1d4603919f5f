//! The log as it is stored. A commit can hold thousands of events, so a page may begin inside one.

use convoke_api::gate::{Answer, Fault};
use convoke_runtime::RunId;
use convoke_service::inspect::CommitView;
use maud::{Markup, html};
use serde_json::Value;

use crate::parts::data::{self, GLIMPSE};
use crate::parts::words::{clip, moment, spoken};
use crate::visit::Visit;

const PAGE: usize = 100;

pub(super) async fn view(visit: &Visit, id: RunId) -> Answer<Markup> {
    let from = visit.query.number("commit")?.unwrap_or(0);
    let skip = visit.query.number("event")?.unwrap_or(0);
    let commits = visit.session.reader().commits(id, from, PAGE + 1).await?;
    let all = commits
        .iter()
        .flat_map(|commit| (0..commit.events.len()).map(move |index| (commit, index)));
    let mut rest = all.skip(skip);
    if visit.query.get("part").is_some() {
        let (commit, index) =
            rest.next().ok_or_else(|| Fault::not_found("there is no such event"))?;
        return data::paged(visit, &commit.events[index]);
    }
    let shown: Vec<_> = rest.by_ref().take(PAGE).collect();
    let mut next = rest.next().map(|(commit, index)| (commit.number, index));
    if let (None, Some(last)) = (next, commits.last()) {
        // Large commits make the service's page short, so only an empty one is the end.
        let after = visit.session.reader().commits(id, last.number + 1, 1).await?;
        next = after.first().map(|commit| (commit.number, 0));
    }
    Ok(html! {
        div #events.card.entries { @for (commit, index) in shown { (entry(visit, commit, index)) } }
        nav #pages.pages aria-label="Pages" {
            @if (from, skip) != (0, 0) { a href=(visit.vary(&[("commit", ""), ("event", "")])) { "First" } }
            @if let Some((commit, index)) = next { a href=(url(visit, commit, index, "")) { "Next" } }
        }
    })
}

fn url(visit: &Visit, commit: u64, index: usize, part: &str) -> String {
    visit.vary(&[("commit", &commit.to_string()), ("event", &index.to_string()), ("part", part)])
}

fn entry(visit: &Visit, commit: &CommitView, index: usize) -> Markup {
    let event = &commit.events[index];
    let tagged = event.as_object().and_then(|fields| fields.iter().next());
    let (kind, details) =
        tagged.map_or((event.as_str().unwrap_or_default(), &Value::Null), |(kind, it)| (kind, it));
    let brief = data::beginning(details, 400).0.split_whitespace().collect::<Vec<_>>().join(" ");
    html! {
        details id={ "event-" (commit.number) "-" (index) } {
            summary {
                code.muted.place title="Commit and event" { (commit.number) "." (index) }
                strong.kind { (spoken(kind)) }
                code.fill.muted { @if !details.is_null() { (clip(&brief, 160)) } }
                span.muted { (moment(commit.at)) }
            }
            (data::block(event, GLIMPSE, &url(visit, commit.number, index, "event")))
        }
    }
}
