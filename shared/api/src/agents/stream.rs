//! An agent's run as server-sent events. An event's id is its time, so a listener that comes again is
//! sent only what is newer.

use std::collections::HashMap;

use axum::body::Body;
use axum::http::StatusCode;
use convoke_runtime::feed::{Change, Feed, Stage};
use convoke_runtime::views::sdk::ending;
use convoke_runtime::{Error, Millis, Run, RunId, TaskId};
use convoke_service::Session;
use futures_util::stream::unfold;
use schemars::SchemaGenerator;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::status::pending_tool;
use crate::body::NoBody;
use crate::context::Context;
use crate::events::{self, EVENT_STREAM, KEEP_ALIVE};
use crate::fault::{Answer, Fault};
use crate::query::NoQuery;
use crate::reply::{Rendered, Reply};

/// Ids leave room for so many events in a millisecond.
const IN_A_MILLISECOND: u64 = 1000;
const TOO_LONG: &str =
    "the run goes on, but this stream has had its time: open another, or poll the status";

pub(crate) async fn stream(cx: Context, _: NoQuery, _: NoBody) -> Answer<Events> {
    let id = cx.run()?;
    cx.session.reader().read(id, |_, _| ()).await?;
    if !cx.settings.can_stream() {
        // The SDKs then poll.
        return Err(Fault::new(
            StatusCode::NOT_ACCEPTABLE,
            "this deployment cannot stream: poll the status",
        ));
    }
    let had = cx.header("last-event-id").and_then(|id| id.parse().ok()).unwrap_or(0);
    Ok(Events {
        feed: cx.session.reader().feed(id),
        deadline: cx.settings.longest_stream.map(|longest| cx.arrived + longest),
        session: cx.session,
        writer: Writer { had, last_id: had, ..Writer::default() },
        stage: Stage::Working,
        pending: None,
        for_worker: None,
        is_over: false,
    })
}

pub(crate) struct Events {
    session: Session,
    feed: Feed,
    deadline: Option<Instant>,
    writer: Writer,
    /// These three are as the listener was last told.
    stage: Stage,
    pending: Option<Value>,
    for_worker: Option<String>,
    is_over: bool,
}

impl Events {
    /// After an error the connection is broken off. The SDKs then come again, whereas they take a
    /// stream that just ends for a success.
    async fn next(&mut self) -> Result<String, Error> {
        let root = self.feed.root();
        let (changes, standing) = self.feed.next(KEEP_ALIVE).await?;
        let may_wait_anew = std::mem::replace(&mut self.stage, standing.stage) != self.stage
            || changes.contains(&Change::Waiting);
        changes.into_iter().for_each(|change| self.writer.add(change));
        if self.stage == Stage::Ended {
            let look = |run: &Run, plan: &_| (ending(run, plan).1, run.reason.clone());
            match self.session.reader().read(root, look).await? {
                (Some(output), _) => self.end("done", json!({ "output": output })),
                (None, reason) => self.end("error", json!({ "content": reason })),
            }
        } else if may_wait_anew {
            self.tell_of_waiting().await?;
        } else if self.feed.is_cut() && self.writer.text.is_empty() {
            return Err(Error::Unavailable("the server is stopping".to_owned()));
        } else if self.deadline.is_some_and(|at| at <= Instant::now()) {
            self.end("error", json!({ "content": TOO_LONG }));
        }
        Ok(std::mem::take(&mut self.writer.text))
    }

    fn end_if_gone(&mut self, error: Error) -> Result<String, Error> {
        let Error::NotFound(why) = error else { return Err(error) };
        self.end("error", json!({ "content": why }));
        Ok(std::mem::take(&mut self.writer.text))
    }

    fn end(&mut self, kind: &str, fields: Value) {
        self.writer.write(kind, self.feed.root(), fields);
        self.is_over = true;
    }

    async fn tell_of_waiting(&mut self) -> Result<(), Error> {
        let root = self.feed.root();
        let waiting = self.session.attention().show(root).await?;
        let pending = pending_tool(&waiting);
        if let Some(new) = pending.as_ref().filter(|_| pending != self.pending) {
            let run = waiting.approval.map_or(Ok(root), |it| it.task().map(|task| task.run))?;
            let fields = json!({ "pendingTool": new, "toolName": new["tool_name"], "args": new["parameters"], "content": new["prompt"] });
            self.writer.write("waiting", run, fields);
        }
        if waiting.for_worker.is_some() && waiting.for_worker != self.for_worker {
            self.writer.write("message", root, json!({ "content": waiting.for_worker }));
        }
        (self.pending, self.for_worker) = (pending, waiting.for_worker);
        Ok(())
    }
}

#[derive(Default)]
struct Writer {
    text: String,
    /// The id that the listener came with.
    had: u64,
    last_id: u64,
    /// How many events each millisecond has had.
    counts: HashMap<Millis, u64>,
    calls: HashMap<TaskId, (String, Value)>,
}

impl Writer {
    fn add(&mut self, change: Change) {
        match change {
            Change::Turn { task, reference, at } => {
                self.write_at(at, "thinking", task.run, json!({ "content": reference }))
            }
            Change::ToolCall { task, name, arguments } => {
                drop(self.calls.insert(task, (name, arguments)))
            }
            // The SDKs take a result for that of the call just before it.
            Change::ToolResult { call, text, at, is_error } => {
                let Some(((name, args), at)) = self.calls.remove(&call).zip(at) else { return };
                let result = if is_error { json!({ "error": text }) } else { returned(text) };
                self.write_at(at, "tool_call", call.run, json!({ "toolName": name, "args": args }));
                self.write_at(
                    at,
                    "tool_result",
                    call.run,
                    json!({ "toolName": name, "result": result }),
                );
            }
            Change::SubagentStarted { run, name, at, .. } => {
                self.write_at(at, "handoff", run, json!({ "target": name }))
            }
            Change::Text(..)
            | Change::TextEnded(_)
            | Change::TextDropped(_)
            | Change::SubagentEnded(..)
            | Change::Waiting => {}
        }
    }

    fn write_at(&mut self, at: Millis, kind: &str, run: RunId, mut fields: Value) {
        let count = self.counts.entry(at).or_default();
        *count += 1;
        let id = at * IN_A_MILLISECOND + *count;
        if id > self.had {
            (self.last_id, fields["timestamp"]) = (self.last_id.max(id), at.into());
            self.write(kind, run, fields);
        }
    }

    fn write(&mut self, kind: &str, run: RunId, mut fields: Value) {
        (fields["type"], fields["executionId"]) = (kind.into(), json!(run));
        self.text += &format!("id: {}\nevent: {kind}\ndata: {fields}\n\n", self.last_id);
    }
}

/// What the function returned. The SDKs put anything but an object under `result`.
fn returned(text: String) -> Value {
    match serde_json::from_str(&text) {
        Ok(Value::Object(mut keys)) if keys.len() == 1 && keys.contains_key("result") => {
            keys["result"].take()
        }
        Ok(object @ Value::Object(_)) => object,
        _ => text.into(),
    }
}

impl Reply for Events {
    fn render(&self) -> Answer<Rendered> {
        Ok(events::head())
    }

    fn into_body(self, _: Vec<u8>) -> Body {
        let next = |mut it: Self| async move {
            let text = match it.is_over {
                true => return None,
                false => it.next().await.or_else(|error| it.end_if_gone(error)),
            };
            Some((text, it))
        };
        events::breakable_body(unfold(self, next))
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        let about = "thinking, tool_call, tool_result, handoff, waiting and message, and then done or error";
        json!({"200": {"description": about, "content": {EVENT_STREAM: {}}}})
    }
}
