//! Approvals and HUMAN tasks. A key with only `approve` sees only the approvals, as in the API.

use axum::response::Response;
use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{RunId, Scope, TaskId};
use convoke_service::inspect::InboxQuery;
use maud::html;

use crate::parts::frame::Page;
use crate::parts::paging::Paging;
use crate::parts::words::{count, short, tail};
use crate::parts::{data, forms, question};
use crate::visit::{Visit, run_id, task_id};

const PAGE: usize = 20;
const KINDS: [(&str, &str); 2] = [("", "Everything"), ("approvals", "Approvals")];

pub(crate) async fn show(visit: &Visit) -> Answer<Response> {
    let only_approvals = !visit.may(Scope::Read) || visit.query.get("only").is_some();
    let page = match (visit.query.get("task"), visit.query.get("run")) {
        (Some(task), _) => whole_question(visit, task_id(task)?).await?,
        (None, Some(run)) => of_run(visit, run_id(run)?, only_approvals).await?,
        (None, None) => of_namespace(visit, only_approvals).await?,
    };
    page.show(visit)
}

async fn of_namespace(visit: &Visit, only_approvals: bool) -> Answer<Page> {
    let (paging, workflow) = (Paging::of(visit, PAGE)?, visit.query.text("workflow"));
    let query =
        InboxQuery { only_approvals, workflow, skip: paging.skip, most: PAGE, most_of_each: 3 };
    let inbox = visit.session.inbox().page(&query).await?;
    let body = html! {
        header #title.title { h1 { "Inbox" } span.muted { @if inbox.has_more { "at least " } (count(inbox.total, "run")) " waiting, the longest first" } }
        form #filters.filters role="search" action=(visit.url("/inbox", &[])) {
            (forms::line("Workflow", "workflow", query.workflow.as_deref().unwrap_or_default()))
            @if visit.may(Scope::Read) { (forms::choice("Show", "only", KINDS, visit.query.get("only"))) }
            button { "Filter" }
        }
        @for waiting in &inbox.runs { (question::some_of(visit, waiting)) }
        @if inbox.total == 0 { p #none.card.empty { "Nothing waits for a person." } }
        (paging.links(visit, inbox.total as usize, "run"))
    };
    Ok(Page::listing(visit, "Inbox", body))
}

async fn of_run(visit: &Visit, id: RunId, only_approvals: bool) -> Answer<Page> {
    let paging = Paging::of(visit, PAGE)?;
    let waiting = visit.session.inbox().waiting(id, only_approvals, paging.skip, PAGE).await?;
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
    let (reference, asked) = match visit.session.approvals().get(id).await {
        Ok(approval) => {
            let asked =
                serde_json::to_value(&approval).map_err(|why| Fault::internal(why.to_string()))?;
            (approval.reference, asked.into())
        }
        Err(refusal) if refusal.is_refusal() && visit.may(Scope::Read) => {
            let task = visit.session.tasks().get(id).await?.0;
            (task.reference_task_name, task.input_data)
        }
        Err(error) => return Err(error.into()),
    };
    let body = html! {
        header.title { h1 { "What " (short(&reference)) " asks" } }
        (data::paged(visit, &asked)?)
    };
    Ok(Page::still("Inbox", body))
}
