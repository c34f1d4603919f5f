//! One run, in several views under one heading.

mod events;
mod evidence;
mod failure;
mod fork;
mod heading;
mod marks;
mod parts;
mod task;
mod timeline;
mod transcript;
mod tree;

use axum::response::Response;
use convoke_api::gate::Answer;
use convoke_runtime::{Millis, Plan, Run};
use convoke_service::inspect::{Family, Wanted, fork_path};
use maud::{Markup, html};

use self::marks::Placed;
use crate::graph;
use crate::parts::forks::{Forks, Offer};
use crate::parts::frame::{Page, no_such_view, tabs};
use crate::parts::question;
use crate::parts::status::Status;
use crate::visit::Visit;

const VIEWS: [(&str, &str); 5] = [
    ("", "Overview"),
    ("transcript", "Transcript"),
    ("tree", "Tree"),
    ("evidence", "Evidence"),
    ("events", "Events"),
];
/// Each run of a tree is a read at every refresh, so only the tree's own view reads many.
const RUNS_READ: usize = 100;
const RUNS_READ_FOR_TREE: usize = 2_000;
const QUESTIONS_SHOWN: usize = 3;

pub(crate) async fn show(visit: &Visit) -> Answer<Response> {
    let (id, view, session) = (visit.run()?, visit.query.get("view"), &visit.session);
    let family = session
        .trees()
        .family(id, if view == Some("tree") { RUNS_READ_FOR_TREE } else { RUNS_READ })
        .await?;
    let trail = session.trees().trail(id).await?;
    let forks = Forks::of(visit, id).await?;
    let at_failure = Offer::of(visit, id, visit.query.get("fork").and(fork_path(&trail))).await?;
    let chosen = match view.is_none() && visit.query.get("task").is_some() {
        true => session.reader().read(id, |run, _| task::fork_point(visit, run)).await?,
        false => None,
    };
    let at_chosen = Offer::of(visit, id, chosen).await?;
    let mut questions = Vec::new();
    for relative in family.runs.iter().filter(|it| it.is_asking).take(QUESTIONS_SHOWN) {
        questions.push(
            session.inbox().waiting(relative.id, Wanted::default(), 0, QUESTIONS_SHOWN).await?,
        );
    }
    let from_others = match view {
        Some("tree") => Some(tree::view(visit, &family)?),
        Some("evidence") => Some(evidence::view(visit, id).await?),
        Some("events") => Some(events::view(visit, id).await?),
        None | Some("transcript") => None,
        Some(other) => return Err(no_such_view(other)),
    };
    let page = |run: &Run, plan: &Plan| -> Answer<Page> {
        let part = visit.query.get("part");
        let content = match (from_others, view, part) {
            (Some(content), ..) => content,
            (None, Some(_), _) => transcript::view(visit, run, plan)?,
            (None, None, Some(part)) => parts::whole(visit, run, part)?,
            (None, None, None) => {
                let fork_form = at_chosen.map(|offer| fork::form(visit, run, &forks, &offer));
                overview(visit, run, plan, fork_form)?
            }
        };
        let body = html! {
            (heading::heading(visit, run, plan, &family, &forks))
            (failure::why(visit, run, &trail, &forks, at_failure.as_ref()))
            @if let Some((task, why)) = family.runs.iter().find_map(|it| it.stalled.as_ref()) {
                section #stalled.card role="status" { a href=(visit.task_url(*task)) { "A task waits" } ", since " (why) }
            }
            @for waiting in &questions { (question::some_of(visit, waiting)) }
            @if family.runs.iter().filter(|it| it.is_asking).count() > questions.len() {
                p #more-runs.more { a href=(visit.url("/inbox", &[])) { "More of its runs wait in the inbox" } }
            }
            (tabs(visit, &format!("/runs/{id}"), &VIEWS))
            div #view { (content) }
        };
        let title =
            format!("{} ({})", run.start.name, Status::of_run(run.status, run.outcome()).word);
        let is_quiet = run.status.is_final() && family.runs.iter().all(|it| it.is_quiet);
        let is_live = !is_quiet && part.is_none();
        Ok(Page { title, refresh: is_live.then(|| refresh(&family, visit.now())), body })
    };
    session.reader().read(id, page).await??.show(visit)
}

/// The longer a tree has been quiet, the less often it is asked about.
fn refresh(family: &Family, now: Millis) -> Millis {
    let updated = family.runs.iter().map(|run| run.updated).max().unwrap_or_default();
    (now.saturating_sub(updated) / 10).clamp(700, 5_000)
}

fn overview(visit: &Visit, run: &Run, plan: &Plan, fork_form: Option<Markup>) -> Answer<Markup> {
    let (placed, chosen) = (Placed::of(run, plan), parts::chosen_task(visit, run)?);
    Ok(html! {
        div.beside {
            (graph::draw(&placed.outline, &placed.marks(visit, run, chosen)?))
            div #panels.stack {
                @if let Some(number) = chosen { (task::panel(visit, run, number, fork_form)) }
                (timeline::panel(visit, run, &placed, chosen)?)
                @if chosen.is_none() { section #data.card { (parts::of_run(visit, run)) } }
            }
        }
    })
}
