//! What the forms do. Each ends by sending the browser to a page, so a reload repeats nothing.

use axum::http::StatusCode;
use axum::response::Response;
use convoke_api::gate::{Answer, Fault};
use convoke_runtime::{Budget, RunId, Scope, StartRequest, TaskStatus, check_value_count};
use convoke_service::access::Detail;
use convoke_service::control::ForkRequest;
use serde_json::{Map, Value};

use crate::parts::question::edit_field;
use crate::visit::{Visit, task_id};

/// A form that is sent twice starts one run, and one whose `fields` were edited in between starts another.
fn key_of(visit: &Visit, fields: &[&str]) -> Option<String> {
    let mut content = vec![visit.form.get("once")?];
    content.extend(fields.iter().map(|name| visit.form.get(name).unwrap_or_default()));
    Some(format!("console-{}", RunId::derive(&content)))
}

pub(crate) async fn start(visit: &Visit) -> Answer<Response> {
    let form = &visit.form;
    let request = StartRequest {
        name: form.text("name").unwrap_or_default(),
        version: form.number("version")?,
        input: object(visit, "input")?.unwrap_or_default().into(),
        correlation_id: form.text("correlation"),
        idempotency_key: key_of(visit, &["version", "input", "correlation"]),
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
    control(visit, visit.session.controls().retry(visit.run()?, true).await)
}

pub(crate) async fn raise_budget(visit: &Visit) -> Answer<Response> {
    let given =
        ["usd", "tokens", "model_calls", "time"].map(|key| Some((key, visit.form.get(key)?)));
    let written = Value::from_iter(given.into_iter().flatten());
    let to = Budget::read(&written).map_err(Fault::invalid)?;
    visit.note(format!("{:.200}", written.to_string()));
    control(visit, visit.session.raise_budget(visit.run()?, to).await)
}

pub(crate) async fn fork(visit: &Visit) -> Answer<Response> {
    let (id, input) = (visit.run()?, object(visit, "input")?);
    // The form shows the old input, and only a change to it needs a wider scope.
    let is_new = |old: &Value| input.as_ref().is_some_and(|new| old.as_object() != Some(new));
    let is_new = visit.session.reader().read(id, |run, _| is_new(&run.start.input)).await?;
    let request = ForkRequest {
        from_task_ref: visit.form.text("from").unwrap_or_default(),
        input: input.filter(|_| is_new),
        version: visit.form.number("version")?,
        idempotency_key: key_of(visit, &["from", "version", "input"]),
    };
    let fork = visit.session.forks().fork(id, request).await?;
    visit.note(format!("run {fork}"));
    Ok(to_run(visit, fork))
}

/// Updates by reference, so that the second of two simultaneous answers gets an error.
pub(crate) async fn answer(visit: &Visit) -> Answer<Response> {
    let id = task_id(&visit.subject)?;
    let output = match visit.form.text("content") {
        Some(text) => Map::from_iter([("content".to_owned(), text.into())]),
        None => object(visit, "output")?.unwrap_or_default(),
    };
    let Some(reference) = visit.session.inbox().reference_of_asker(id).await? else {
        let why =
            format!("task {id} waits for no answer: it was answered, has ended, or needs none");
        return Err(Fault::new(StatusCode::CONFLICT, why));
    };
    visit
        .session
        .tasks()
        .update_by_reference(id.run, &reference, TaskStatus::Completed, output)
        .await?;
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
    let (approvals, task, mut edits) =
        (visit.session.approvals(), task_id(&visit.subject)?, Map::new());
    // If it waits no more, the answer itself says why.
    if let Some(shown) = approvals.get(task).await.ok().filter(|_| approves) {
        for (place, key) in shown.editable.iter().enumerate() {
            let typed = visit
                .form
                .as_typed(&edit_field(place))
                .map(|text| edited_value(text, &shown.args[key]));
            edits.extend(
                typed.filter(|value| *value != shown.args[key]).map(|value| (key.clone(), value)),
            );
        }
    }
    let answer = convoke_runtime::Answer { approves, digest, comment, edits, is_feedback: false };
    Detail::of_answer(task.run, &answer).into_iter().for_each(|it| visit.note(it));
    Ok(approvals.answer(task, answer).await?)
}

/// Text stays text, even if it reads as a number. A browser sends each line break as CR LF.
fn edited_value(typed: &str, shown: &Value) -> Value {
    match shown.as_str().map(|text| text.replace("\r\n", "\n")) {
        Some(text) if text == typed.replace("\r\n", "\n") => shown.clone(),
        Some(_) => typed.replace("\r\n", "\n").into(),
        None => serde_json::from_str(typed).unwrap_or_else(|_| typed.into()),
    }
}

fn control(visit: &Visit, result: Result<(), convoke_runtime::Error>) -> Answer<Response> {
    result?;
    Ok(to_run(visit, visit.run()?))
}

fn to_run(visit: &Visit, id: RunId) -> Response {
    if !visit.may(Scope::Read) {
        return back(visit, "done");
    }
    visit.send_to(&format!("/runs/{id}"), &[])
}

fn back(visit: &Visit, done: &str) -> Response {
    visit.send_to(visit.back().unwrap_or("/inbox"), &[("done", done)])
}

fn object(visit: &Visit, field: &str) -> Answer<Option<Map<String, Value>>> {
    let Some(text) = visit.form.get(field) else { return Ok(None) };
    let (what, limit) =
        (format!("the {field}"), visit.console.service.settings().limits.payload_bytes);
    check_value_count(&what, text.as_bytes(), limit).map_err(Fault::invalid)?;
    let cure = "write a JSON object, such as {\"name\": \"value\"}";
    match serde_json::from_str(text) {
        Ok(Value::Object(fields)) => Ok(Some(fields)),
        Ok(_) => Err(Fault::invalid(format!("{what} is JSON, but no object: {cure}"))),
        Err(why) => Err(Fault::invalid(format!("{what} is not JSON ({why}): {cure}"))),
    }
}
