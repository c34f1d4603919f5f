//! The list of runs.

use axum::response::Response;
use convoke_api::gate::Answer;
use convoke_runtime::ports::{Comparison, Field, Search, Summary, Term};
use convoke_runtime::{Scope, reveal_invisible};
use convoke_service::inspect::Rollup;
use maud::{Markup, html};

use crate::parts::forms;
use crate::parts::frame::Page;
use crate::parts::paging::Paging;
use crate::parts::status::Status;
use crate::parts::words::{abridged, cost, count, gist, moment, short, tail, took};
use crate::visit::Visit;

const PAGE: usize = 50;
const MOST_LABELS: usize = 3;
const MOST_NAMES: usize = 1_000;
const STATUSES: [(&str, &str); 6] = [
    ("", "Any"),
    ("RUNNING,PAUSED", "Open"),
    ("PAUSED", "Paused"),
    ("FAILED,TIMED_OUT", "Failed or timed out"),
    ("TERMINATED", "Cancelled or killed"),
    ("COMPLETED", "Completed"),
];
const HOURS: [(&str, &str); 4] =
    [("", "Any time"), ("1", "Last hour"), ("24", "Last day"), ("168", "Last week")];
const LEVELS: [(&str, &str); 2] = [("", "Shown"), ("hidden", "Hidden")];

pub(crate) async fn show(visit: &Visit) -> Answer<Response> {
    if !visit.may(Scope::Read) {
        return Ok(visit.send_to("/inbox", &[]));
    }
    let paging = Paging::of(visit, PAGE)?;
    let search = search(visit, paging)?;
    let (found, registered) = (
        visit.session.reader().search(&search).await?,
        visit.session.definitions().versions().await?,
    );
    let rollups = visit.session.trees().rollups(&found.runs).await?;
    let (query, total) = (&visit.query, found.total as usize);
    let older = match found.rest {
        Some(Comparison::Below(time)) => Some(time),
        _ => None,
    };
    let unregistered = query
        .get("workflow")
        .filter(|name| !registered.keys().take(MOST_NAMES).any(|it| it == name));
    let names =
        unregistered.into_iter().chain(registered.keys().take(MOST_NAMES).map(String::as_str));
    let names = [("", "Any")].into_iter().chain(names.map(|name| (name, name)));
    let body = html! {
        header #title.title {
            h1 { "Runs" } span.muted { @if older.is_some() { "at least " } (count(total, "run")) }
            @if visit.may(Scope::Run) { a.button.end href=(visit.url("/definitions", &[])) { "Start a run" } }
        }
        form #filters.filters role="search" action=(visit.url("/", &[])) {
            label.field.grow {
                span { "Search" }
                input type="search" name="q" value=[query.get("q")] placeholder="An id, a name, a label, or text in the input, output or error";
            }
            (forms::choice("Workflow", "workflow", names, query.get("workflow")))
            (forms::choice("Status", "status", STATUSES, query.get("status")))
            (forms::choice("Started", "hours", HOURS, query.get("hours")))
            (forms::choice("Children", "children", LEVELS, query.get("children")))
            button { "Filter" }
        }
        @if found.runs.is_empty() {
            p #none.card.empty {
                @if search.terms.is_empty() && search.text.is_none() && total == 0 && older.is_none() { "Nothing has run yet." }
                @else if older.is_some() { "None of the newer runs matches." }
                @else { "No run matches." }
                @if search.text.is_some() {
                    " The search looks in ids, names and labels, and in only the first 256 characters of an input, output or error. "
                    "To find runs by a customer, give them a " code { "context" } " label or a correlation id."
                }
            }
        } @else {
            table #runs.card.list {
                thead { tr { th { "Workflow, and whose run" } th { "Status" } th.fill { "Input and error" } th { "Started" } th.figure { "Took" } th.figure { "Cost" } } }
                tbody { @for (run, tree) in found.runs.iter().zip(rollups) { (row(visit, run, tree)) } }
            }
        }
        (paging.links(visit, total, "run"))
        @if let Some(time) = older.filter(|_| paging.skip + paging.most >= total) {
            p #older.muted {
                "The search stopped at runs that started " (moment(time)) ". "
                a href=(visit.vary(&[("before", &time.to_string()), ("page", "1")])) { "Search older runs" }
            }
        }
    };
    Page::listing(visit, "Runs", body).show(visit)
}

fn search(visit: &Visit, paging: Paging) -> Answer<Search> {
    let query = &visit.query;
    let since = |hours: u32| {
        let earliest = visit.now().saturating_sub(u64::from(hours) * 3_600_000);
        Term { field: Field::Started, comparison: Comparison::Above(earliest) }
    };
    let statuses = |list: &str| {
        list.split(',').take(STATUSES.len()).map(str::to_uppercase).collect::<Vec<_>>()
    };
    let terms = [
        query.text("workflow").map(|name| Term::one_of(Field::Name, [name])),
        query.get("status").map(|list| Term::one_of(Field::Status, statuses(list))),
        query.get("children").map(|_| Term::one_of(Field::Origin, [""])),
        query.number("hours")?.map(since),
        query
            .number("before")?
            .map(|it| Term { field: Field::Started, comparison: Comparison::Below(it) }),
    ];
    Ok(Search {
        terms: terms.into_iter().flatten().collect(),
        text: query.get("q").map(|text| text.trim().to_owned()),
        sort: Field::Started,
        descending: true,
        skip: paging.skip,
        most: paging.most,
    })
}

fn row(visit: &Visit, run: &Summary, tree: Rollup) -> Markup {
    let labels =
        run.labels.iter().filter(|(key, _)| !["actor", "workload"].contains(&key.as_str()));
    html! {
        tr id={ "run-" (run.run) } {
            td.subject {
                a href=(visit.run_url(run.run)) { (short(&run.name)) " " code { (tail(run.run)) } }
                div.whose {
                    @if run.origin.is_some() { span.tag { "child" } " " }
                    (short(run.labels.get("actor").map_or("", String::as_str)))
                    @for (key, value) in labels.take(MOST_LABELS) { " " span.tag { (abridged(key, 30, [])) "=" (abridged(value, 60, [])) } }
                    @if let Some(id) = &run.correlation_id { " " span.tag title="Correlation id" { (abridged(id, 40, [])) } }
                }
            }
            td { (Status::of_run(run.status, run.outcome).unless_asking(tree.is_asking)) }
            td.fill {
                code { (reveal_invisible(&run.input)) }
                @if let Some(why) = &run.reason { div.why { (gist(why)) } }
            }
            td.muted { (moment(run.started)) }
            td.figure { (took(run.started, Some(run.ended).filter(|&at| at > 0), visit.now())) }
            td.figure.cost title="With all the runs under it" { @if tree.is_partial { "at least " } (cost(tree.usage)) }
        }
    }
}
