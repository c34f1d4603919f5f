//! What is registered: workflows, the agents among them, and releases.

use axum::response::Response;
use convoke_api::gate::Answer;
use futures_util::future::try_join_all;
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::definition;
use crate::parts::frame::{Page, no_such_view, tabs};
use crate::parts::paging::Paging;
use crate::parts::words::{clip, count, moment, short};
use crate::visit::Visit;

const PAGE: usize = 50;
const VIEWS: [(&str, &str); 3] =
    [("", "Workflows"), ("agents", "Served agents"), ("releases", "Releases")];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub(crate) async fn show(visit: &Visit) -> Answer<Response> {
    if let Some(name) = visit.query.get("name") {
        return definition::page(visit, name).await?.show(visit);
    }
    let session = &visit.session;
    let list = match visit.query.get("view") {
        None => {
            workflows(visit, session.definitions().versions().await?.into_keys().collect(), false)
                .await?
        }
        Some("agents") => workflows(visit, session.agents().served_names().await?, true).await?,
        Some("releases") => releases(visit).await?,
        Some(other) => return Err(no_such_view(other)),
    };
    let body = html! { header.title { h1 { "Definitions" } } (tabs(visit, "/definitions", &VIEWS)) (list) };
    Page::still("Definitions", body).show(visit)
}

async fn workflows(visit: &Visit, names: Vec<String>, as_agents: bool) -> Answer<Markup> {
    let definitions = visit.session.definitions();
    let (paging, mut reads) = (Paging::of(visit, PAGE)?, Vec::new());
    for name in paging.cut(&names) {
        reads.push(definitions.registered_plan(name, None));
    }
    let plans = try_join_all(reads).await?;
    let agents =
        format!("{}{}", visit.public_url(), visit.console.service.settings().a2a_path.as_str());
    Ok(html! {
        @if names.is_empty() && as_agents {
            p.card.empty { "No agent is served. A workflow opts in with " code { "a2a.enabled" } "." }
        } @else if names.is_empty() {
            p.card.empty { "Nothing is registered. Register a folder with " code { "convoke apply" } "." }
        } @else {
            table.card.list {
                thead { tr { th { "Name" } th.fill { "Description" } th { @if as_agents { "A2A URL" } @else { "Kind" } } th { "History" } } }
                tbody {
                    @for plan in plans {
                        tr {
                            td.subject { a href=(visit.url("/definitions", &[("name", &plan.name)])) { (short(&plan.name)) } }
                            td.fill { (clip(plan.description.as_deref().unwrap_or_default(), 300)) }
                            td.muted {
                                @if as_agents { code { (agents) "/" (utf8_percent_encode(&plan.name, ESCAPED)) } }
                                @else { (definition::kind(&plan)) " · " (count(plan.nodes.len(), "step")) }
                            }
                            td { a href=(visit.url("/", &[("workflow", &plan.name)])) { "Runs" } }
                        }
                    }
                }
            }
        }
        (paging.links(visit, names.len(), "workflow"))
    })
}

async fn releases(visit: &Visit) -> Answer<Markup> {
    let releases = visit.session.releases().list(PAGE).await?;
    let newest = releases.first().map_or(0, |release| release.number);
    Ok(html! {
        @if releases.is_empty() { p.card.empty { "Nothing has been released." } } @else {
            table.card.list {
                thead { tr { th { "Release" } th { "Hash" } th.fill { "By" } th { "Made" } } }
                tbody {
                    @for release in &releases {
                        tr {
                            td.subject {
                                (release.number) " "
                                @if release.number == newest { span.tag { "current" } " " }
                                @if let Some(number) = release.restores { span.tag { "back to " (number) } }
                            }
                            td { code title=(release.release) { (format!("{:.12}", release.release)) } }
                            td.fill { (short(&release.by)) }
                            td.muted { (moment(release.at)) }
                        }
                    }
                }
            }
            @if newest > PAGE as u64 { p.cut { "These are the newest " (PAGE) ". " code { "GET /api/releases" } " gives more." } }
        }
    })
}
