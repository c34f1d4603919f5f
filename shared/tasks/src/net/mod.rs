//! One call's use of the network. It checks addresses, bounds sizes, and keeps credentials out of
//! failures' reasons.

mod address;
mod answer;
mod clients;
mod opened;
mod plain;
mod reply_limit;
mod tls;

use std::error::Error;
use std::time::Duration;

use convoke_calls::{Failure, Fate, Headers, Trace, bad_input};
use parking_lot::Mutex;
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING};
use url::Url;

use crate::settings::CONFINED;

pub(crate) use address::{Reach, is_local, origin, parse_url, under};
pub(crate) use answer::Answer;
#[cfg(test)]
pub(crate) use answer::delay;
pub(crate) use clients::{Clients, MOST_REDIRECTS};
pub(crate) use opened::Opened;
pub use plain::plain_client;
pub(crate) use reply_limit::ReplyLimit;

const LONGEST_REASON: usize = 2000;
/// Hiding a shorter header value would garble reasons and protect nothing.
const SHORTEST_CREDENTIAL: usize = 6;

pub(crate) struct Net<'a> {
    pub clients: &'a Clients,
    pub reply_limit: ReplyLimit,
    /// No redirect or card may lead off this machine.
    pub stays_local: bool,
    traceparent: Option<HeaderValue>,
    /// What was sent and must not come back in a reason, as when a server quotes a bad key.
    credentials: Mutex<Vec<String>>,
}

#[derive(Clone)]
pub(crate) struct Outgoing {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<String>,
    /// The longest wait for the reply to begin.
    pub head_timeout: Duration,
    /// The longest silence within the reply.
    pub read_timeout: Duration,
    /// Whether to follow redirects within the origin, and within the connection.
    pub follows_redirects: bool,
}

impl Outgoing {
    /// Waits for as long as the task's own deadline allows.
    pub fn get(url: Url, headers: HeaderMap) -> Self {
        let (head_timeout, read_timeout) = (Duration::MAX, Duration::MAX);
        Self {
            method: Method::GET,
            url,
            headers,
            body: None,
            head_timeout,
            read_timeout,
            follows_redirects: false,
        }
    }

    pub fn post_json(url: Url, mut headers: HeaderMap, body: &serde_json::Value) -> Self {
        for name in [reqwest::header::CONTENT_TYPE, reqwest::header::ACCEPT] {
            headers.entry(name).or_insert(HeaderValue::from_static("application/json"));
        }
        Self { method: Method::POST, body: Some(body.to_string()), ..Self::get(url, headers) }
    }
}

impl<'a> Net<'a> {
    pub fn new(clients: &'a Clients, reply_limit: ReplyLimit) -> Self {
        Self {
            clients,
            reply_limit,
            stays_local: false,
            traceparent: None,
            credentials: Mutex::default(),
        }
    }

    pub fn within(self, trace: Option<Trace>) -> Self {
        Self { traceparent: trace.and_then(|it| String::from(it).try_into().ok()), ..self }
    }

    /// Adds the call's place in its trace, unless the definition gives one.
    pub fn traced(&self, mut headers: HeaderMap) -> HeaderMap {
        if let Some(value) = &self.traceparent {
            headers.entry("traceparent").or_insert_with(|| value.clone());
        }
        headers
    }

    /// Makes one exchange. Any status is an answer.
    pub async fn fetch(&self, outgoing: Outgoing) -> Result<Answer, Failure> {
        self.open(self.clients, outgoing).await?.whole().await
    }

    /// As `fetch`, but with these clients, and the body is still to be read.
    pub async fn open(&self, clients: &Clients, outgoing: Outgoing) -> Result<Opened, Failure> {
        let Outgoing { method, url, headers, body, head_timeout, read_timeout, follows_redirects } =
            outgoing;
        let (client, reach) = clients.for_url(&url, follows_redirects);
        self.admit(reach, &url, &headers)?;
        let mut request = client.request(method, url.clone()).headers(self.traced(headers));
        if let Some(body) = body {
            request = request.body(body);
        }
        let response = within(head_timeout, &url, request.send()).await?;
        Ok(Opened::new(response, url, read_timeout, self.reply_limit))
    }

    /// Takes this call's credentials out of a reason, and only then cuts it to length.
    pub fn censor(&self, mut failure: Failure) -> Failure {
        for credential in self.credentials.lock().iter() {
            failure.reason = failure.reason.replace(credential, "[hidden]");
        }
        if let Some((cut, _)) = failure.reason.char_indices().nth(LONGEST_REASON) {
            failure.reason.replace_range(cut.., "...");
        }
        failure
    }

    fn admit(&self, reach: Reach, url: &Url, headers: &HeaderMap) -> Result<(), Failure> {
        if self.stays_local && !is_local(url) {
            return Err(Failure::terminal(CONFINED));
        }
        address::check_literal(url, reach).map_err(|refusal| transport_failure(url, &refusal))?;
        let sent = (headers.values().filter(|value| value.is_sensitive()))
            .filter_map(|value| value.to_str().ok())
            .map(|value| value.split_once(' ').map_or(value, |(_scheme, token)| token))
            .chain(url.password())
            .chain(url.query())
            .filter(|credential| credential.len() >= SHORTEST_CREDENTIAL);
        let mut credentials = self.credentials.lock();
        credentials.extend(sent.map(str::to_owned));
        Ok(())
    }
}

/// `source` names where the value came from.
pub(crate) fn header(value: &str, source: &str) -> Result<HeaderValue, Failure> {
    HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| {
        Failure::terminal(format!(
            "`{source}` cannot be sent as a header; remove its line breaks and control characters"
        ))
    })
}

pub(crate) fn secret_header(value: &str, source: &str) -> Result<HeaderValue, Failure> {
    let mut value = header(value, source)?;
    value.set_sensitive(true);
    Ok(value)
}

/// A task's `headers`, each marked as a credential.
pub(crate) fn header_map(written: &Headers) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::new();
    for (name, value) in written {
        let place = format!("headers.{name}");
        let name = HeaderName::try_from(name)
            .map_err(|_| bad_input(&place, "named without spaces or separators"))?;
        // The client frames the body itself.
        if name != CONTENT_LENGTH && name != TRANSFER_ENCODING {
            headers.append(name, secret_header(value, &place)?);
        }
    }
    Ok(headers)
}

/// Gives only the innermost cause, because the outer ones quote the whole URL.
pub(crate) fn transport_failure(url: &Url, error: &(dyn Error + 'static)) -> Failure {
    let cause = causes(error).last().unwrap_or(error);
    if cause.is::<address::Barred>() {
        Failure::terminal(format!("{} is refused: {cause}", origin(url)))
    } else {
        Failure::retryable(format!(
            "no reply from {}: {cause}; check the URL, and that the server is up",
            origin(url)
        ))
    }
}

pub(crate) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

async fn within<T>(
    limit: Duration,
    url: &Url,
    step: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(limit, step).await {
        Ok(result) => result.map_err(|error| {
            let fate = if error.is_connect() { Fate::Busy } else { Fate::Lost };
            let failure = transport_failure(url, &error.without_url());
            if failure.is_transient() { failure.with_fate(fate) } else { failure }
        }),
        Err(_) => Err(Failure::retryable(format!(
            "{} was silent for {} ms; if it needs longer, raise `readTimeOut`",
            origin(url),
            limit.as_millis()
        ))
        .lost()),
    }
}
