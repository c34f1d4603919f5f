//! A reply whose head has come, to be read whole or as events.

use std::collections::VecDeque;
use std::future::ready;
use std::time::Duration;

use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use convoke_calls::Failure;
use convoke_calls::json::without_lone_surrogates;
use convoke_plan::check_value_count;
use encoding_rs::UTF_8;
use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE};
use reqwest::{Response, StatusCode};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};
use url::Url;

use super::{Answer, ReplyLimit, causes, origin, within};

pub(crate) struct Opened {
    response: Response,
    url: Url,
    read_timeout: Duration,
    limit: ReplyLimit,
    read: usize,
}

/// Carries a failure through the parser.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.reason)]
struct Broken(Failure);

impl Opened {
    pub(super) fn new(
        response: Response,
        url: Url,
        read_timeout: Duration,
        limit: ReplyLimit,
    ) -> Self {
        Self { response, url, read_timeout, limit, read: 0 }
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    pub fn has_events(&self) -> bool {
        self.is_good("text/event-stream")
    }

    /// Whether it is a stream in AWS's own framing.
    pub fn has_frames(&self) -> bool {
        self.is_good("application/vnd.amazon.eventstream")
    }

    fn is_good(&self, media_type: &str) -> bool {
        let sent = self.header(CONTENT_TYPE.as_str());
        self.status().is_success()
            && sent.is_some_and(|it| it.to_ascii_lowercase().starts_with(media_type))
    }

    /// The reply with no body.
    pub fn head(&self) -> Answer {
        Answer::new(self.url.clone(), self.status(), self.response.headers().clone(), Vec::new())
    }

    pub fn with_limit_times(self, factor: usize) -> Self {
        Self { limit: self.limit.times(factor), ..self }
    }

    /// Each frame as JSON text: `{TYPE: payload}`, where an exception's type is `error`.
    pub fn frames(self) -> BoxStream<'static, Result<String, Failure>> {
        let start = (self, MessageFrameDecoder::new(), VecDeque::<u8>::new());
        let frames = stream::try_unfold(
            start,
            |(mut opened, mut decoder, mut unread)| async move {
                loop {
                    let garbled = |error| {
                        let origin = origin(&opened.url);
                        Failure::retryable(format!("{origin} sent a garbled event stream: {error}"))
                    };
                    if let DecodedFrame::Complete(frame) =
                        decoder.decode_frame(&mut unread).map_err(garbled)?
                    {
                        let header = |name: &str| {
                            let found =
                                frame.headers().iter().find(|it| it.name().as_str() == name)?;
                            Some(found.value().as_string().ok()?.as_str())
                        };
                        let payload: Value =
                            serde_json::from_slice(frame.payload()).unwrap_or_default();
                        let event = match header(":event-type") {
                            Some(kind) => json!({ kind: payload }),
                            None => {
                                json!({ "error": { "type": header(":exception-type"), "message": payload["message"] } })
                            }
                        };
                        return Ok(Some((event.to_string(), (opened, decoder, unread))));
                    }
                    let Some(chunk) = opened.chunk().await? else { return Ok(None) };
                    unread.extend(chunk.as_ref());
                }
            },
        );
        frames.boxed()
    }

    pub async fn whole(mut self) -> Result<Answer, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(chunk.as_ref());
        }
        let (status, headers) = (self.status(), std::mem::take(self.response.headers_mut()));
        let answer = Answer::new(self.url, status, headers, body);
        self.limit.check_whole(&origin(&answer.url), answer.body.as_bytes())?;
        Ok(answer)
    }

    /// The `data` of each event, which is JSON.
    pub fn events(self) -> BoxStream<'static, Result<String, Failure>> {
        let mended = |data: String| without_lone_surrogates(&data).into_owned();
        self.whole_events().try_filter_map(move |event| ready(Ok(event.data.map(mended)))).boxed()
    }

    /// The limit on a reply holds for all of them together.
    pub fn whole_events(self) -> BoxStream<'static, Result<Sse, Failure>> {
        let (origin, limit) = (origin(&self.url), self.limit.bytes);
        // A stream is always UTF-8, and its bad bytes are to be replaced. The parser refuses them.
        let decoder = UTF_8.new_decoder_with_bom_removal();
        let chunks = stream::try_unfold((self, decoder), |(mut opened, mut decoder)| async move {
            let Some(chunk) = opened.chunk().await.map_err(Broken)? else { return Ok(None) };
            let room = decoder.max_utf8_buffer_length(chunk.as_ref().len()).unwrap_or(0);
            let mut text = String::with_capacity(room);
            let _ = decoder.decode_to_string(chunk.as_ref(), &mut text, false);
            Ok::<_, Broken>(Some((text.into_bytes(), (opened, decoder))))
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
        let checked = move |event: Sse| {
            let data = event.data.as_deref().unwrap_or_default().as_bytes();
            let counted = check_value_count("an event of the stream", data, limit);
            ready(counted.map(|()| event).map_err(Failure::terminal))
        };
        events.and_then(checked).boxed()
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
        if self.read > self.limit.bytes {
            Err(self.limit.exceeded(&origin(&self.url)))
        } else {
            Ok(chunk)
        }
    }
}
