//! A reply of server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::BoxError;
use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::CACHE_CONTROL;
use futures_util::{Stream, StreamExt, TryStreamExt};

use crate::reply::{Rendered, typed};

pub(crate) const EVENT_STREAM: &str = "text/event-stream";
/// A quiet stream gets a comment this often. The Python SDKs give up after 5 s of silence.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(3);

pub(crate) fn head() -> Rendered {
    let mut head = typed(EVENT_STREAM, Vec::new());
    head.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // nginx would otherwise hold the events back.
    head.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    head
}

/// Each item is some whole events. An empty one is sent as a comment.
pub(crate) fn body(events: impl Stream<Item = String> + Send + 'static) -> Body {
    breakable_body(events.map(Ok::<_, Infallible>))
}

/// An error breaks the connection off.
pub(crate) fn breakable_body<E: Into<BoxError>>(
    events: impl Stream<Item = Result<String, E>> + Send + 'static,
) -> Body {
    Body::from_stream(events.map_ok(|text| if text.is_empty() { ":\n\n".to_owned() } else { text }))
}
