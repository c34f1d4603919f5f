//! A reply whose head has come, to be read whole or as server-sent events.

use std::time::Duration;

use convoke_calls::Failure;
use convoke_plan::check_value_count;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Response, StatusCode};
use sse_stream::SseStream;
use url::Url;

use super::{Answer, causes, origin, too_large, within};

pub(crate) struct Opened {
    response: Response,
    url: Url,
    read_timeout: Duration,
    limit: usize,
    read: usize,
}

/// Carries a failure through the parser.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.reason)]
struct Broken(Failure);

impl Opened {
    pub(super) fn new(response: Response, url: Url, read_timeout: Duration, limit: usize) -> Self {
        Self { response, url, read_timeout, limit, read: 0 }
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn has_events(&self) -> bool {
        let media_type = self.response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        self.status().is_success()
            && media_type.is_some_and(|it| it.to_ascii_lowercase().starts_with("text/event-stream"))
    }

    pub async fn whole(mut self) -> Result<Answer, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(chunk.as_ref());
        }
        check_value_count(&format!("the reply from {}", origin(&self.url)), &body, self.limit)
            .map_err(Failure::terminal)?;
        Ok(Answer {
            status: self.status(),
            headers: std::mem::take(self.response.headers_mut()),
            body: String::from_utf8_lossy(&body).into_owned(),
            url: self.url,
        })
    }

    /// The `data` of each event. The limit on a reply holds for all of them together.
    pub fn events(self) -> BoxStream<'static, Result<String, Failure>> {
        let (origin, limit) = (origin(&self.url), self.limit);
        let chunks = stream::try_unfold(self, |mut opened| async move {
            let chunk = opened.chunk().await.map_err(Broken)?;
            Ok::<_, Broken>(chunk.map(|chunk| (chunk.as_ref().to_vec(), opened)))
        });
        // Some servers leave their last event open.
        let closed =
            chunks.chain(stream::iter([Ok(b"\n\n".to_vec())])).map_ok(std::io::Cursor::new);
        let events = SseStream::from_bytes_stream(closed).map_err(move |error| {
            match causes(&error).find_map(|cause| cause.downcast_ref::<Broken>()) {
                Some(Broken(failure)) => failure.clone(),
                None => {
                    Failure::retryable(format!("{origin} sent a garbled event stream: {error}"))
                }
            }
        });
        let checked = move |data: String| {
            check_value_count("an event of the stream", data.as_bytes(), limit)
                .map(|()| data)
                .map_err(Failure::terminal)
        };
        events
            .try_filter_map(move |event| std::future::ready(event.data.map(checked).transpose()))
            .boxed()
    }

    async fn chunk(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, Failure> {
        let chunk = within(self.read_timeout, &self.url, self.response.chunk()).await?;
        // Nothing is decompressed, so the limit on a reply's length also bounds memory.
        if chunk.is_some()
            && self.response.headers().get(CONTENT_ENCODING).is_some_and(|it| {
                matches!(it.as_bytes(), b"gzip" | b"deflate" | b"br" | b"zstd" | b"compress")
            })
        {
            return Err(Failure::terminal(format!(
                "{} sent a compressed reply, which is not read; remove any Accept-Encoding from the task's `headers`",
                origin(&self.url)
            )));
        }
        self.read += chunk.as_ref().map_or(0, |chunk| chunk.len());
        if self.read > self.limit { Err(too_large(&self.url, self.limit)) } else { Ok(chunk) }
    }
}
