//! The HTTP task.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoke_calls::http::{Body, HttpCall, HttpResponse};
use convoke_calls::json::{as_text, pairs};
use convoke_calls::{Failure, bad_input};
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap};
use serde_json::Value;
use url::form_urlencoded;

use crate::connections::Link;
use crate::net::{Answer, MOST_REDIRECTS, Outgoing, header, header_map, parse_url};

const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) async fn call(link: &Link<'_>, call: &HttpCall, key: &str) -> Result<Value, Failure> {
    let mut outgoing = outgoing(call, key)?;
    let (method, mut answer) = (outgoing.method.clone(), link.fetch(outgoing.clone()).await?);
    for _ in 0..MOST_REDIRECTS {
        let Some(next) = redirected(outgoing.clone(), &answer) else { break };
        outgoing = next;
        // The request that was redirected may have been carried out.
        answer = link.fetch(outgoing.clone()).await.map_err(Failure::lost)?;
    }
    let output = response(&answer).output();
    if answer.status.is_success() {
        Ok(output)
    } else {
        let failure = answer.failure(true, &link.credential_for(&answer.url)).with_output(output);
        // Only the look at its result has failed.
        Err(if outgoing.method == method { failure } else { failure.lost() })
    }
}

fn outgoing(call: &HttpCall, idempotency_key: &str) -> Result<Outgoing, Failure> {
    let mut url = parse_url(&call.uri, "uri")?;
    if !call.query.is_empty() {
        url.query_pairs_mut().extend_pairs(&call.query);
    }
    let method: Method = (call.method.parse())
        .map_err(|_| bad_input("method", "an HTTP method, such as GET or POST"))?;
    let mut headers = header_map(&call.headers)?;
    if let Some(content_type) = &call.content_type {
        headers.entry(CONTENT_TYPE).or_insert(header(content_type, "contentType")?);
    }
    headers.entry(ACCEPT).or_insert(header(&call.accept, "accept")?);
    if !matches!(method, Method::GET | Method::HEAD) {
        headers.entry("idempotency-key").or_insert(header(idempotency_key, "idempotencyKey")?);
    }
    // A pooled client has no limit on connecting for one request alone.
    let head_timeout = call.read_timeout.saturating_add(call.connect_timeout);
    let body = body(&call.body, &headers);
    // Some front ends answer 411 without it.
    let is_empty = body.as_ref().is_none_or(String::is_empty);
    if is_empty && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
        headers.insert(CONTENT_LENGTH, 0.into());
    }
    let read_timeout = call.read_timeout;
    Ok(Outgoing { method, body, head_timeout, read_timeout, ..Outgoing::get(url, headers) })
}

fn body(written: &Value, headers: &HeaderMap) -> Option<String> {
    let is_form =
        headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(FORM.as_ref()));
    match written {
        Value::Null => None,
        Value::Object(fields) if is_form => Some(
            form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(fields)).finish(),
        ),
        other => Some(as_text(other)),
    }
}

/// The request that a redirect asks for. The task's headers and body stay within their origin.
fn redirected(mut outgoing: Outgoing, answer: &Answer) -> Option<Outgoing> {
    let becomes_get = match answer.status.as_u16() {
        301 | 302 => outgoing.method == Method::POST,
        303 => outgoing.method != Method::HEAD,
        307 | 308 => false,
        _ => return None,
    };
    // A POST that has moved was not carried out, and a GET in its place would hide that.
    if becomes_get && answer.status.as_u16() == 301 {
        return None;
    }
    if becomes_get {
        (outgoing.method, outgoing.body) = (Method::GET, None);
        outgoing.headers.remove(CONTENT_LENGTH);
    }
    let url = answer.url.join(answer.header("location")?).ok()?;
    if url.origin() != outgoing.url.origin() {
        if outgoing.body.is_some() || !matches!(url.scheme(), "http" | "https") {
            return None;
        }
        let accept = outgoing.headers.remove(ACCEPT);
        outgoing.headers = accept.map(|types| (ACCEPT, types)).into_iter().collect();
    }
    Some(Outgoing { url, ..outgoing })
}

fn response(answer: &Answer) -> HttpResponse<'_> {
    let values = |name| {
        let values = answer.headers.get_all(name).iter();
        values.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).collect()
    };
    HttpResponse {
        status: answer.status.as_u16(),
        reason: answer.status.canonical_reason(),
        headers: answer.headers.keys().map(|name| (name.as_str(), values(name))).collect(),
        body: match &answer.binary {
            Some(bytes) => Body::Base64(BASE64_STANDARD.encode(bytes)),
            None => Body::Text(&answer.body),
        },
    }
}
