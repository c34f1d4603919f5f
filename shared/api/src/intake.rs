//! Reading a request's body within a limit.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, EXPECT};
use axum::http::{HeaderMap, StatusCode};
use convoke_runtime::check_value_count;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use crate::access::{Access, header};
use crate::fault::{Answer, Fault};

/// Room for the fields around a payload of the greatest size.
const SLACK: usize = 1 << 20;
/// For the routes that anyone may call.
const LARGEST_OPEN_BODY: usize = 16 << 10;
const LARGEST_SIGNED_BODY: usize = 1 << 20;
const LONGEST_DISCARD: Duration = Duration::from_secs(10);
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// How much of a body a route takes.
#[derive(Clone, Copy)]
pub(crate) enum Intake {
    Nothing,
    /// As much as the route's access allows.
    Usual,
    /// A signed one, byte for byte, although anyone may send it.
    Signed,
}

pub async fn receive(
    body: axum::body::Body,
    headers: &HeaderMap,
    access: Access,
    payload_limit: usize,
) -> Answer<Bytes> {
    let (limit, stated, cure) = match access {
        Access::Open => (LARGEST_OPEN_BODY, LARGEST_OPEN_BODY, ""),
        Access::Needs(_) => (
            payload_limit.saturating_add(SLACK),
            payload_limit,
            " or raise CONVOKE_MAX_PAYLOAD_BYTES",
        ),
    };
    let all = collect(body, headers, limit).await?.ok_or_else(|| over(stated, cure))?;
    let text = all.slice_ref(all.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&all));
    let too_many = |why| Fault::new(StatusCode::PAYLOAD_TOO_LARGE, why);
    check_value_count("the body", &text, payload_limit).map(|()| text).map_err(too_many)
}

impl Intake {
    pub async fn take(
        self,
        body: axum::body::Body,
        headers: &HeaderMap,
        access: Access,
        payload_limit: usize,
    ) -> Answer<Bytes> {
        match self {
            Self::Usual => receive(body, headers, access, payload_limit).await,
            Self::Signed => {
                let all = collect(body, headers, LARGEST_SIGNED_BODY).await?;
                all.ok_or_else(|| over(LARGEST_SIGNED_BODY, ""))
            }
            Self::Nothing => {
                discard(body);
                Ok(Bytes::new())
            }
        }
    }
}

/// `None` if it is over the limit.
async fn collect(
    mut body: axum::body::Body,
    headers: &HeaderMap,
    limit: usize,
) -> Answer<Option<Bytes>> {
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        discard(body);
        let why = "a compressed body is not taken: send it with no Content-Encoding";
        return Err(Fault::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
    }
    let declared = header(headers, CONTENT_LENGTH.as_str()).and_then(|text| text.parse().ok());
    let is_declared_too_large = declared.is_some_and(|length: u64| length > limit as u64);
    if !is_declared_too_large {
        match Limited::new(&mut body, limit).collect().await {
            Ok(all) => return Ok(Some(all.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => {}
            Err(error) => return Err(Fault::invalid(format!("the body broke off: {error}"))),
        }
    }
    // Many clients read no answer until they have sent the whole body, unless they sent `Expect`.
    if !(is_declared_too_large && headers.contains_key(EXPECT)) {
        discard(body);
    }
    Ok(None)
}

fn over(limit: usize, cure: &str) -> Fault {
    let message = format!("the body is over the limit of {limit} bytes; reduce it{cure}");
    Fault::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

fn discard(mut body: axum::body::Body) {
    let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(LONGEST_DISCARD, drain));
}
