//! Gathers spans, and posts them as OTLP over HTTP. No run ever waits for it or fails with it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use convoke_runtime::ports::Secrets;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use prost::Message;
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use secrecy::ExposeSecret;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use crate::otlp::{Attribute, Export, Resource, ResourceSpans, Scalar, Scope, ScopeSpans, Span};

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const TRACES_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";
const HEADERS: &str = "OTEL_EXPORTER_OTLP_HEADERS";

const BATCH_DELAY: Duration = Duration::from_secs(1);
/// Fits in the time that a Lambda function reserves at the end of an invocation.
const LONGEST_FLUSH: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);
const BATCH_BYTES: usize = 1 << 20;
const MOST_WAITING_BYTES: usize = 32 << 20;

pub(crate) struct Exporter {
    pub takes_content: bool,
    client: Client,
    secrets: Arc<dyn Secrets>,
    url: Url,
    resource: Resource,
    waiting: Mutex<Waiting>,
    arrived: Notify,
    /// No post is made before this. It is locked during a flush, so that only one runs at a time.
    retry_at: tokio::sync::Mutex<Instant>,
}

#[derive(Default)]
struct Waiting {
    spans: VecDeque<Span>,
    bytes: usize,
    dropped: usize,
}

enum PostError {
    Retryable(String),
    Permanent(String),
}

impl Exporter {
    /// `None` if no receiver is named.
    pub fn from_env(client: Client, secrets: Arc<dyn Secrets>) -> Result<Option<Self>, String> {
        let is_true = |name| variable(name).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let Some(url) = endpoint()?.filter(|_| !is_true("OTEL_SDK_DISABLED")) else {
            return Ok(None);
        };
        if variable("OTEL_EXPORTER_OTLP_PROTOCOL").is_some_and(|protocol| protocol == "grpc") {
            tracing::warn!("traces go by http/protobuf, not grpc: {ENDPOINT} must name that port");
        }
        let given = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        let own = [("service.name", "convoke"), ("service.version", env!("CARGO_PKG_VERSION"))];
        let all = (own.into_iter().map(|(key, value)| (key, value.to_owned())))
            .chain(pairs(&given))
            .chain(variable("OTEL_SERVICE_NAME").map(|name| ("service.name", name)));
        let attributes = std::collections::BTreeMap::from_iter(all).into_iter();
        let attributes = attributes.map(|(key, text)| Attribute::new(key, Scalar::Text(text)));
        Ok(Some(Self {
            takes_content: is_true("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
            resource: Resource { attributes: attributes.collect() },
            waiting: Mutex::default(),
            arrived: Notify::new(),
            retry_at: Instant::now().into(),
            client,
            secrets,
            url,
        }))
    }

    pub fn add(&self, span: Span) {
        let (mut waiting, bytes) = (self.waiting.lock(), span.encoded_len());
        if waiting.bytes + bytes > MOST_WAITING_BYTES {
            waiting.dropped += 1;
            return;
        }
        waiting.bytes += bytes;
        waiting.spans.push_back(span);
        self.arrived.notify_one();
    }

    pub async fn batch_is_due(&self) {
        if self.waiting.lock().spans.is_empty() {
            self.arrived.notified().await;
        }
        sleep(BATCH_DELAY).await;
        let retry_at = *self.retry_at.lock().await;
        sleep_until(retry_at).await;
    }

    pub async fn flush(&self) {
        let mut retry_at = self.retry_at.lock().await;
        let began = Instant::now();
        while *retry_at <= began && began.elapsed() < LONGEST_FLUSH {
            let batch = self.next_batch();
            let (count, bytes) = (batch.len(), batch.iter().map(Span::encoded_len).sum::<usize>());
            if count == 0 {
                return;
            }
            let timed_out = |_| Err(PostError::Retryable("it did not answer in time".to_owned()));
            match timeout(LONGEST_FLUSH, self.post(batch)).await.unwrap_or_else(timed_out) {
                Ok(()) => {}
                Err(PostError::Permanent(why)) => tracing::warn!(count, why, "spans were refused"),
                Err(PostError::Retryable(why)) => {
                    *retry_at = Instant::now() + PAUSE_AFTER_FAILURE;
                    return tracing::warn!(why, "spans wait for the receiver at {ENDPOINT}");
                }
            }
            let mut waiting = self.waiting.lock();
            waiting.spans.drain(..count);
            waiting.bytes -= bytes;
        }
    }

    /// A copy, so that they are still there if the post fails or is cut off.
    fn next_batch(&self) -> Vec<Span> {
        let (mut waiting, mut bytes) = (self.waiting.lock(), 0);
        if let count @ 1.. = std::mem::take(&mut waiting.dropped) {
            tracing::warn!(count, "spans were dropped, since the receiver does not keep up");
        }
        let has_room = |span: &&Span| {
            let before = bytes;
            bytes += span.encoded_len();
            before < BATCH_BYTES
        };
        waiting.spans.iter().take_while(has_room).cloned().collect()
    }

    async fn post(&self, spans: Vec<Span>) -> Result<(), PostError> {
        let scope =
            Some(Scope { name: "convoke".into(), version: env!("CARGO_PKG_VERSION").into() });
        let (resource, scope_spans) =
            (Some(self.resource.clone()), vec![ScopeSpans { scope, spans }]);
        let body = Export { resource_spans: vec![ResourceSpans { resource, scope_spans }] };
        let mut request = self.client.post(self.url.clone()).body(body.encode_to_vec());
        let headers =
            self.secrets.get(HEADERS).await.map_err(|why| PostError::Retryable(why.to_string()))?;
        for (name, value) in headers.iter().flat_map(|list| pairs(list.expose_secret())) {
            request = request.header(name, value);
        }
        match request.header(CONTENT_TYPE, "application/x-protobuf").send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) if matches!(reply.status().as_u16(), 429 | 502..=504) => {
                Err(PostError::Retryable(format!("HTTP {}", reply.status())))
            }
            Ok(reply) => {
                Err(PostError::Permanent(format!("HTTP {}; check {HEADERS}", reply.status())))
            }
            Err(error) if error.is_builder() => {
                Err(PostError::Permanent(format!("{HEADERS} must read name=value,name=value")))
            }
            Err(error) => Err(PostError::Retryable(error.without_url().to_string())),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn endpoint() -> Result<Option<Url>, String> {
    let with_path = |base: String| (ENDPOINT, format!("{}/v1/traces", base.trim_end_matches('/')));
    let whole = variable(TRACES_ENDPOINT).map(|url| (TRACES_ENDPOINT, url));
    let Some((name, url)) = whole.or_else(|| variable(ENDPOINT).map(with_path)) else {
        return Ok(None);
    };
    let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(Some).ok_or_else(|| format!("{name} must be a URL such as http://localhost:4318"))
}

/// OpenTelemetry's lists: `key=value,key=value`, with each value percent-encoded.
fn pairs(list: &str) -> impl Iterator<Item = (&str, String)> {
    let decoded = |value: &str| percent_decode_str(value.trim()).decode_utf8_lossy().into_owned();
    let split = list.split(',').filter_map(|pair| pair.split_once('='));
    split.map(move |(key, value)| (key.trim(), decoded(value)))
}
