//! One JSON post: to a hook, an approver or a subscriber.

use std::time::Duration;

use convoke_calls::Failure;
use convoke_calls::webhook::{Webhook, output};
use serde_json::Value;

use crate::connections::Link;
use crate::net::{Outgoing, header, header_map, origin, parse_url};

const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub(crate) async fn post(link: &Link<'_>, call: &Webhook, key: &str) -> Result<Value, Failure> {
    let (url, mut headers) = (parse_url(&call.url, "url")?, header_map(&call.headers)?);
    headers.entry("idempotency-key").or_insert(header(key, "idempotencyKey")?);
    let link = if call.is_public_only { &link.outward() } else { link };
    let outgoing = Outgoing::post_json(url.clone(), headers, &call.body);
    let silent = |_| {
        Failure::retryable(format!(
            "{} did not answer within {} s",
            origin(&url),
            LONGEST_WAIT.as_secs()
        ))
    };
    let answer =
        tokio::time::timeout(LONGEST_WAIT, link.fetch(outgoing)).await.map_err(silent)??;
    if !answer.status.is_success() {
        return Err(answer.failure(answer.is_transient(), "its `headers`"));
    }
    Ok(output(&answer.body))
}
