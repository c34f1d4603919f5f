//! The reply to a call: one JSON body, or a stream of events.

use axum::body::Body;
use axum::http::StatusCode;
use convoke_a2a::{Code, Error, Event, Responder, Response};
use convoke_service::a2a::Follower;
use futures_util::stream::unfold;
use schemars::SchemaGenerator;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::operations::Performed;
use crate::Settings;
use crate::events::{self, EVENT_STREAM, KEEP_ALIVE};
use crate::fault::Answer;
use crate::reply::{Json, Rendered, Reply};

pub(crate) enum Answered {
    Once(u16, Json<Value>),
    /// With the time at which it is ended, after which the client subscribes again.
    Stream(Box<(Responder, Follower)>, Option<Instant>),
}

impl Answered {
    pub(super) fn new(
        settings: &Settings,
        responder: Responder,
        performed: Result<Performed, Error>,
    ) -> Self {
        let written = match performed {
            Ok(Performed::Stream(follower)) => {
                let deadline = settings.longest_stream.map(|longest| Instant::now() + longest);
                return Self::Stream((responder, *follower).into(), deadline);
            }
            Ok(Performed::Once(response)) => fit(settings, &responder, *response),
            Err(error) => Err(error),
        };
        let (status, body) = written.map_or_else(|error| responder.error(&error), |it| (200, it));
        Self::Once(status, Json(body))
    }
}

/// A task that is too large to send goes without its history, if that is enough.
fn fit(settings: &Settings, responder: &Responder, mut response: Response) -> Result<Value, Error> {
    let body = responder.result(&response);
    let text = settings.largest_reply.map(|_| body.to_string());
    let Some(why) = text.and_then(|text| settings.oversize(text.as_bytes())) else {
        return Ok(body);
    };
    let message = match &mut response {
        Response::Task(task) | Response::Event(Event::Task(task)) if !task.history.is_empty() => {
            task.history.clear();
            return fit(settings, responder, response);
        }
        Response::Task(task) | Response::Event(Event::Task(task)) => {
            format!("for task {}, {why}: have the workflow give less output", task.id)
        }
        Response::Tasks(_) => format!("{why}: ask for a smaller pageSize or historyLength"),
        _ => format!("{why}: have the workflow say less"),
    };
    Err(Error::new(Code::INTERNAL, message))
}

impl Reply for Answered {
    fn render(&self) -> Answer<Rendered> {
        let Self::Once(status, body) = self else { return Ok(events::head()) };
        let mut response = body.render()?;
        *response.status_mut() =
            StatusCode::from_u16(*status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Ok(response)
    }

    fn into_body(self, rendered: Vec<u8>) -> Body {
        let Self::Stream(stream, deadline) = self else { return rendered.into() };
        events::body(unfold(*stream, move |(responder, mut follower)| async move {
            if deadline.is_some_and(|at| at <= Instant::now()) {
                return None;
            }
            let data = |json: Value| format!("data: {json}\n\n");
            let text = match follower.next(KEEP_ALIVE).await? {
                Ok(events) => (events.into_iter())
                    .map(|event| data(responder.result(&Response::Event(event))))
                    .collect(),
                Err(error) => data(responder.error(&error).1),
            };
            Some((text, (responder, follower)))
        }))
    }

    fn describe(_: &mut SchemaGenerator) -> Value {
        let content = json!({"application/json": {"schema": {"type": "object"}}, EVENT_STREAM: {}});
        json!({"200": {"description": "As A2A specifies, like the errors", "content": content}})
    }
}
