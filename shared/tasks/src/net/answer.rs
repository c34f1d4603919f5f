//! A whole HTTP reply, and what its status says about trying again.

use convoke_calls::{Failure, Fate, Millis, json, read_by_models};
use encoding_rs::{Encoding, UTF_8};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use mime::{CHARSET, Mime};
use reqwest::StatusCode;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde_json::Value;
use url::Url;

use super::origin;

/// No server gets to park a task for more than a day.
const LONGEST_DELAY: f64 = 86_400_000.0;

pub(crate) struct Answer {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Decoded by its charset. Empty if the body is `binary`.
    pub body: String,
    /// A body that is no text, such as an image.
    pub binary: Option<Vec<u8>>,
}

impl Answer {
    /// A byte order mark overrides the declared charset, and is dropped.
    pub(super) fn new(url: Url, status: StatusCode, headers: HeaderMap, bytes: Vec<u8>) -> Self {
        let media_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).unwrap_or("");
        let charset = media_type.parse::<Mime>().ok().and_then(|media_type| {
            Encoding::for_label_no_replacement(media_type.get_param(CHARSET)?.as_str().as_bytes())
        });
        let (text, _, is_malformed) = charset.unwrap_or(UTF_8).decode(&bytes);
        let is_file = read_by_models(media_type).is_some() && !bytes.is_empty();
        let (body, binary) = match is_file || is_malformed && text.contains('\0') {
            true => (String::new(), Some(bytes)),
            false => (text.into_owned(), None),
        };
        Self { url, status, headers, body, binary }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        json::parse(&self.body).unwrap_or_default()
    }

    pub fn is_transient(&self) -> bool {
        self.status.is_server_error() || matches!(self.status.as_u16(), 408 | 429)
    }

    /// The failure for an unwanted status. `credential` names the credential to blame for a 401 or
    /// 403.
    pub fn failure(&self, is_retryable: bool, credential: &str) -> Failure {
        let cure = match self.status.as_u16() {
            300..=399 => " (the redirect is not followed; use the final URL)".to_owned(),
            401 | 403 => format!(" (check {credential})"),
            _ => String::new(),
        };
        let json = self.json();
        let said = match json["error"]["message"].as_str().unwrap_or(self.body.trim()) {
            "" => String::new(),
            said => format!(": {said}"),
        };
        let reason = format!("{} answered HTTP {}{cure}{said}", origin(&self.url), self.status);
        if is_retryable {
            let fate = match self.status.as_u16() {
                429 | 503 | 529 => Some(Fate::Busy),
                // A gateway passed the request on, and lost the answer.
                502 | 504 => Some(Fate::Lost),
                _ => None,
            };
            Failure { fate, ..Failure::retryable(reason).with_retry_after(self.retry_after()) }
        } else {
            Failure::terminal(reason)
        }
    }

    /// The failure for a good status whose body is not the `expected` thing. The call may have been carried out.
    pub fn garbled(&self, expected: &str) -> Failure {
        Failure::retryable(format!(
            "{} did not answer with {expected}; check the URL. It said: {}",
            origin(&self.url),
            self.body.trim()
        ))
        .lost()
    }

    fn retry_after(&self) -> Option<Millis> {
        let exact = self.header("retry-after-ms").and_then(|text| bounded(text.parse().ok()?));
        exact.or_else(|| delay(self.header("retry-after")?, Timestamp::now()))
    }
}

/// Reads `Retry-After`: seconds, which may be fractional, or a date.
pub(crate) fn delay(retry_after: &str, now: Timestamp) -> Option<Millis> {
    if let Ok(seconds) = retry_after.parse::<f64>() {
        return bounded(seconds * 1000.0);
    }
    let date = DateTimeParser::new().parse_timestamp(retry_after).ok()?;
    bounded(date.duration_since(now).as_millis_f64())
}

fn bounded(millis: f64) -> Option<Millis> {
    (millis >= 0.0).then(|| millis.min(LONGEST_DELAY).ceil() as Millis)
}
