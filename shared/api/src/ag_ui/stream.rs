//! The reply: a feed, until its run ends or asks.

use axum::body::Body;
use convoke_runtime::feed::{Feed, Stage};
use futures_util::stream::unfold;
use schemars::SchemaGenerator;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::writer::Writer;
use crate::context::Context;
use crate::events::{self, EVENT_STREAM, KEEP_ALIVE};
use crate::fault::Answer;
use crate::reply::{Rendered, Reply};

const REJOIN: &str =
    "the run goes on, but this stream has had its time: send the same request again";

pub(crate) struct Events {
    feed: Feed,
    writer: Writer,
    deadline: Option<Instant>,
    /// It numbers the events, and goes on from a listener's `Last-Event-ID`.
    last_id: u64,
    is_over: bool,
}

impl Events {
    pub(super) fn new(cx: &Context, feed: Feed, writer: Writer) -> Self {
        let deadline = cx.settings.longest_stream.map(|longest| cx.arrived + longest);
        let last_id =
            cx.header("last-event-id").and_then(|id| id.parse::<u32>().ok()).unwrap_or(0).into();
        Self { feed, writer, deadline, last_id, is_over: false }
    }

    async fn next(&mut self) -> Option<String> {
        if !self.writer.has_events() {
            if self.is_over {
                return None;
            }
            self.wait().await;
        }
        let frame = |event: Value| {
            self.last_id += 1;
            format!("id: {}\ndata: {event}\n\n", self.last_id)
        };
        Some(self.writer.take_events().into_iter().map(frame).collect())
    }

    async fn wait(&mut self) {
        let left = self.deadline.map(|at| at.saturating_duration_since(Instant::now()));
        match self.feed.next(left.map_or(KEEP_ALIVE, |left| left.min(KEEP_ALIVE))).await {
            Ok((changes, standing)) => {
                changes.into_iter().for_each(|change| self.writer.add(change));
                if standing.stage != Stage::Working {
                    self.writer.finish(standing);
                } else if self.feed.is_cut() || left.is_some_and(|left| left.is_zero()) {
                    self.writer.fail("rejoin", REJOIN);
                } else {
                    return;
                }
            }
            Err(error) if error.is_refusal() => self.writer.fail("gone", &error.to_string()),
            Err(error) => {
                tracing::error!(%error, "a stream was cut");
                self.writer
                    .fail("rejoin", "the run cannot be read just now: send the same request again");
            }
        }
        self.is_over = true;
    }
}

impl Reply for Events {
    fn render(&self) -> Answer<Rendered> {
        Ok(events::head())
    }

    fn into_body(self, _: Vec<u8>) -> Body {
        events::body(unfold(self, |mut events| async move { Some((events.next().await?, events)) }))
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        json!({"200": {"description": "AG-UI 1.0 events, each with an id", "content": {EVENT_STREAM: {}}}})
    }
}
