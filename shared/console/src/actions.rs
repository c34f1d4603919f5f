//! What the forms do. Each ends by sending the browser to a page, so a reload repeats nothing.

use axum::response::Response;
use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{Budget, Error, RunId, Scope, StartRequest};
use convoke_service::access::Detail;
use convoke_service::control::ForkRequest;
use serde_json::{Map, Value};

use crate::parts::forks::{Forks, Offer};
use crate::parts::{approval, object_form};
use crate::visit::{Visit, task_id};

/// A form that is sent twice starts one run, and one that was edited in between starts another.
fn key_of(visit: &Visit) -> Option<String> {
    let content = visit.form.0.iter().filter(|(name, _)| name != "back");
    let content = Vec::from_iter(content.flat_map(|(name, value)| [name.as_str(), value]));
    visit.form.get("once").map(|_| format!("console-{}", RunId::derive(&content)))
}

pub(crate) async fn start(visit: &Visit) -> Answer<Response> {
    let form = &visit.form;
    let request = StartRequest {
        name: form.text("name").unwrap_or_default(),
        version: form.number("version")?,
        input: object_form::read(visit, "input")?.unwrap_or_default().into(),
        correlation_id: form.text("correlation"),
        idempotency_key: key_of(visit),
        ..StartRequest::default()
    };
    Ok(to_run(visit, visit.session.starts().start(&request).await?))
}

pub(crate) async fn pause(visit: &Visit) -> Answer<Response> {
    control(visit, visit.session.controls().pause(visit.run()?).await)
}

pub(crate) async fn resume(visit: &Visit) -> Answer<Response> {
    control(visit, visit.session.controls().resume(visit.run()?).await)
}

pub(crate) async fn cancel(visit: &Visit) -> Answer<Response> {
    control(visit, visit.session.controls().cancel(visit.run()?, visit.form.text("reason")).await)
}

pub(crate) async fn kill(visit: &Visit) -> Answer<Response> {
    control(visit, visit.session.controls().kill(visit.run()?, visit.form.text("reason")).await)
}

/// A failed child goes on in its own run, so that its finished calls are not paid for again.
pub(crate) async fn retry(visit: &Visit) -> Answer<Response> {
    Forks::check_form(visit).await?;
    let id = visit.run()?;
    visit.session.controls().retry(id, true).await?;
    Ok(to_run_with(visit, id, "retried"))
}

pub(crate) async fn raise_budget(visit: &Visit) -> Answer<Response> {
    Forks::check_form(visit).await?;
    let given =
        ["usd", "tokens", "model_calls", "time"].map(|key| Some((key, visit.form.get(key)?)));
    let written = Value::from_iter(given.into_iter().flatten());
    let to = Budget::read(&written).map_err(Fault::invalid)?;
    visit.note(format!("{:.200}", written.to_string()));
    control(visit, visit.session.raise_budget(visit.run()?, to).await)
}

pub(crate) async fn fork(visit: &Visit) -> Answer<Response> {
    Forks::check_form(visit).await?;
    Offer::check_form(visit).await?;
    let (id, input) = (visit.run()?, object_form::read(visit, "input")?);
    // The form shows the old input, and only a change to it needs a wider scope.
    let is_new = |old: &Value| input.as_ref().is_some_and(|new| old.as_object() != Some(new));
    let is_new = visit.session.reader().read(id, |run, _| is_new(&run.start.input)).await?;
    let request = ForkRequest {
        from_task_ref: visit.form.text("from").unwrap_or_default(),
        input: input.filter(|_| is_new),
        version: visit.form.number("version")?,
        idempotency_key: key_of(visit),
    };
    let fork = visit.session.forks().fork(id, request).await?;
    visit.note(format!("run {fork}"));
    Ok(to_run(visit, fork))
}

pub(crate) async fn answer(visit: &Visit) -> Answer<Response> {
    let why = "the answer is empty: fill it in. To give none, write {} under \"More, as JSON\"";
    let output = object_form::read(visit, "output")?.ok_or_else(|| Fault::invalid(why))?;
    visit.session.tasks().answer(task_id(&visit.subject)?, output).await?;
    Ok(back(visit, "answered"))
}

pub(crate) async fn approve(visit: &Visit) -> Answer<Response> {
    give_verdict(visit, true).await.map(|()| back(visit, "approved"))
}

pub(crate) async fn deny(visit: &Visit) -> Answer<Response> {
    give_verdict(visit, false).await.map(|()| back(visit, "denied"))
}

async fn give_verdict(visit: &Visit, approves: bool) -> Answer<()> {
    let (digest, comment) = (visit.form.text("digest"), visit.form.text("comment"));
    let (approvals, task) = (visit.session.approvals(), task_id(&visit.subject)?);
    let edits = match approvals.get(task).await {
        Ok(shown) if approves => approval::edits(&visit.form, &shown)?,
        // Without its edits, the answer could pass for a repeat of another.
        Err(Error::NotFound(why)) if approves && approval::has_edit_fields(&visit.form) => {
            return Err(Error::Conflict(why).into());
        }
        // If it waits no more, the answer itself says why.
        Ok(_) | Err(Error::NotFound(_)) => Map::new(),
        Err(error) => return Err(error.into()),
    };
    let answer = convoke_runtime::Answer { approves, digest, comment, edits, is_feedback: false };
    Detail::of_answer(task.run, &answer).into_iter().for_each(|it| visit.note(it));
    Ok(approvals.answer(task, answer).await?)
}

fn control(visit: &Visit, result: Result<(), Error>) -> Answer<Response> {
    result?;
    Ok(to_run(visit, visit.run()?))
}

fn to_run(visit: &Visit, id: RunId) -> Response {
    to_run_with(visit, id, "")
}

/// `done` chooses the page's notice.
fn to_run_with(visit: &Visit, id: RunId, done: &str) -> Response {
    if !visit.may(Scope::Read) {
        return back(visit, "done");
    }
    visit.send_to(&format!("/runs/{id}"), &[("done", done)])
}

fn back(visit: &Visit, done: &str) -> Response {
    visit.send_to(visit.back().unwrap_or("/inbox"), &[("done", done)])
}
