//! Approvals and HUMAN tasks. A key with only `approve` sees only the approvals, as in the API.

use axum::response::Response;
use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{RunId, Scope, TaskId};
use convoke_service::inspect::{Asked, InboxQuery, Wanted};
use maud::html;
use serde_json::json;

use crate::parts::approval::{Approval, Extent};
use crate::parts::frame::Page;
use crate::parts::paging::Paging;
use crate::parts::words::{count, short, tail};
use crate::parts::{data, forms, question};
use crate::visit::{Visit, run_id, task_id};

const PAGE: usize = 20;
const KINDS: [(&str, &str); 3] = [("", "Everything"), ("approvals", "Approvals"), ("own", "Mine")];
const KINDS_FOR_APPROVERS: [(&str, &str); 2] = [("", "Mine"), ("approvals", "All approvals")];

pub(crate) async fn show(visit: &Visit) -> Answer<Response> {
    let (may_read, only) = (visit.may(Scope::Read), visit.query.get("only"));
    let wanted = Wanted {
        only_approvals: !may_read || only == Some("approvals"),
        only_own: only.map_or(!may_read, |it| it == "own"),
    };
    let page = match (visit.query.get("task"), visit.query.get("run")) {
        (Some(task), _) => whole_question(visit, task_id(task)?).await?,
        (None, Some(run)) => of_run(visit, run_id(run)?, wanted).await?,
        (None, None) => of_namespace(visit, wanted).await?,
    };
    page.show(visit)
}

async fn of_namespace(visit: &Visit, wanted: Wanted) -> Answer<Page> {
    let (paging, workflow) = (Paging::of(visit, PAGE)?, visit.query.text("workflow"));
    let query = InboxQuery { wanted, workflow, skip: paging.skip, most: PAGE, most_of_each: 3 };
    let kinds = if visit.may(Scope::Read) { &KINDS[..] } else { &KINDS_FOR_APPROVERS };
    let inbox = visit.session.inbox().page(&query).await?;
    let body = html! {
        header #title.title { h1 { "Inbox" } span.muted { @if inbox.has_more { "at least " } (count(inbox.total, "run")) " waiting, the longest first" } }
        form #filters.filters role="search" action=(visit.url("/inbox", &[])) {
            (forms::line("Workflow", "workflow", query.workflow.as_deref().unwrap_or_default()))
            (forms::choice("Show", "only", kinds.iter().copied(), visit.query.get("only")))
            button { "Filter" }
        }
        @for waiting in &inbox.runs { (question::some_of(visit, waiting)) }
        @if inbox.total == 0 {
            p #none.card.empty {
                @if inbox.has_more { "None of those that have waited longest is for you. Name a workflow to look further." }
                @else if wanted.only_own { "Nothing waits for you." } @else { "Nothing waits for a person." }
            }
        }
        (paging.links(visit, inbox.total as usize, "run"))
    };
    Ok(Page::listing(visit, "Inbox", body))
}

async fn of_run(visit: &Visit, id: RunId, wanted: Wanted) -> Answer<Page> {
    let paging = Paging::of(visit, PAGE)?;
    let waiting = visit.session.inbox().waiting(id, wanted, paging.skip, PAGE).await?;
    let body = html! {
        header #title.title {
            h1 { "Inbox" } span.muted { (count(waiting.total, "question")) " in run " code { (tail(id)) } }
        }
        (question::cards(visit, &waiting))
        (paging.links(visit, waiting.total, "question"))
    };
    Ok(Page::listing(visit, "Inbox", body))
}

async fn whole_question(visit: &Visit, id: TaskId) -> Answer<Page> {
    let waiting = visit.session.inbox().question(id).await?;
    let question = waiting.questions.first().ok_or_else(|| Fault::not_found("it was answered"))?;
    let card = |extent| question::card(visit, &waiting.workflow, question, extent);
    let content = match &question.asked {
        Asked::Approval { shown, .. }
            if (Approval { task: id, shown, extent: Extent::Page }).is_shown_whole() =>
        {
            card(Extent::Page)
        }
        Asked::Approval { shown, .. } => {
            let all = format!(
                "{:#}",
                json!({ "prompt": shown.prompt, "args": shown.args, "output": shown.output })
            );
            let is_last = Paging::of(visit, data::PAGE)?.is_last(all.len());
            html! {
                (data::paged(visit, &all.into())?)
                @if is_last { (card(Extent::AfterPages)) } @else { p.muted { "The answer comes after the last page." } }
            }
        }
        Asked::Words | Asked::Output { .. } => {
            html! { (data::paged(visit, &question.input)?) (card(Extent::Glimpse)) }
        }
    };
    let body =
        html! { header.title { h1 { "What " (short(&question.reference)) " asks" } } (content) };
    Ok(Page::still("Inbox", body))
}
