//! How an agent's run stands, and answers to what it waits for.

use convoke_runtime::views::sdk::ending;
use convoke_runtime::{Error, Millis, Run, RunStatus, Scope};
use convoke_service::control::Waiting;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::access::check_scope;
use crate::body::{NoBody, Object};
use crate::context::Context;
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;
use crate::reply::Json;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AgentStatus {
    execution_id: String,
    status: &'static str,
    is_complete: bool,
    is_running: bool,
    is_waiting: bool,
    /// Its `result` is the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Value>,
    /// Also while no worker takes a tool call.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason_for_incompletion: Option<String>,
    /// The approval or the question that `respond` answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pending_tool: Option<Value>,
    start_time: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    end_time: Option<Millis>,
}

pub(crate) async fn status(cx: Context, _: NoQuery, _: NoBody) -> Answer<Json<AgentStatus>> {
    let id = cx.run()?;
    let look = |run: &Run, plan: &_| {
        let (status, output) = ending(run, plan);
        AgentStatus {
            execution_id: id.to_string(),
            status: status.as_str(),
            is_complete: status.is_final(),
            is_running: status == RunStatus::Running,
            is_waiting: false,
            output,
            reason_for_incompletion: run.reason.clone(),
            pending_tool: None,
            start_time: run.created,
            end_time: run.ended,
        }
    };
    let mut status = cx.session.reader().read(id, look).await?;
    if !status.is_complete {
        let waiting = cx.session.attention().show(id).await?;
        status.pending_tool = pending_tool(&waiting);
        status.is_waiting = status.pending_tool.is_some();
        status.reason_for_incompletion = waiting.for_worker;
    }
    Ok(Json(status))
}

pub(super) fn pending_tool(waiting: &Waiting) -> Option<Value> {
    let form = |required: &str, properties: Value| json!({ "type": "object", "required": [required], "properties": properties });
    let Some(it) = &waiting.approval else {
        let (id, question) = waiting.question.as_ref()?;
        let schema =
            form("message", json!({ "message": { "type": "string", "description": question } }));
        return Some(json!({ "taskId": id, "prompt": question, "response_schema": schema }));
    };
    let fields = json!({
        "approved": { "type": "boolean", "description": "Whether the call may be made" },
        "reason": { "type": "string", "description": "Why, or why not" },
        "feedback": { "type": "string", "description": "With a no, what the agent should change before it tries again" },
    });
    Some(json!({
        "taskId": it.task_id,
        "taskRefName": it.reference,
        "prompt": it.prompt,
        "tool_name": it.tool,
        "parameters": it.args,
        "output": it.output,
        "toolCalls": Vec::from_iter(it.tool.iter().map(|name| json!({ "name": name, "args": it.args }))),
        "digest": it.digest,
        "response_schema": form("approved", fields),
    }))
}

#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "AgentResponse")]
pub(crate) struct Response {
    /// Without it or `feedback`, the body answers a question.
    approved: Option<bool>,
    reason: Option<String>,
    /// Says no, but has the agent go on with this in mind.
    feedback: Option<String>,
    /// By default, that of the approval which the status or the stream showed this caller.
    digest: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

pub(crate) async fn respond(cx: Context, _: NoQuery, Object(it): Object<Response>) -> Answer<()> {
    let (id, attention) = (cx.run()?, cx.session.attention());
    let feedback = it.feedback.filter(|words| !words.trim().is_empty());
    let is_feedback = feedback.is_some();
    if is_feedback && it.approved == Some(true) {
        return Err(Fault::invalid(
            "feedback: goes only with a no, since a call that is approved is made as it is",
        ));
    }
    let Some(approves) = it.approved.or(is_feedback.then_some(false)) else {
        check_scope(cx.session.caller(), &[Scope::Run])?;
        let given = it.rest.into_iter().chain(it.reason.map(|it| ("reason".to_owned(), it.into())));
        return Ok(attention.answer_question(id, &given.collect()).await?);
    };
    check_scope(cx.session.caller(), &[Scope::Approve])?;
    if let Some(key) = it.rest.keys().next() {
        let why = format!(
            "{key:.100}: an answer to an approval takes only `approved`, `reason`, `feedback` and `digest`"
        );
        return Err(Fault::invalid(why));
    }
    let comment = it
        .reason
        .into_iter()
        .filter(|reason| !reason.is_empty())
        .chain(feedback)
        .reduce(|all, more| format!("{all}\n{more}"));
    let answer = convoke_runtime::Answer {
        approves,
        digest: it.digest,
        comment,
        edits: Map::new(),
        is_feedback,
    };
    let given = attention.answer_approval(id, answer).await?;
    let digest = given.digest.map(|it| format!("digest {it}")).unwrap_or_default();
    cx.note(format!("{}, {digest}", if approves { "yes" } else { "no" }));
    Ok(())
}

pub(crate) async fn stop(cx: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    let id = cx.run()?;
    match cx.session.controls().cancel(id, Some("its caller stopped it".to_owned())).await {
        Err(Error::Conflict(_))
            if cx.session.reader().read(id, |run, _| run.status.is_final()).await? =>
        {
            Ok(())
        }
        other => Ok(other?),
    }
}

pub(crate) async fn signal(_: Context, _: NoQuery, _: NoBody) -> Answer<()> {
    Err(Fault::invalid(
        "a signal is not supported by Convoke: send the message as the next turn of a session",
    ))
}
