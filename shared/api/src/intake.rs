//! Reading a request's body within a limit, and within the memory that the server can spare.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, EXPECT};
use axum::http::{HeaderMap, StatusCode};
use convoke_runtime::limits::Allotment;
use convoke_runtime::{check_value_count, footprint};
use http_body_util::BodyExt;

use crate::access::{Access, header};
use crate::fault::{Answer, Fault};

/// Room for the fields around a payload of the greatest size.
const SLACK: usize = 1 << 20;
/// For the routes that anyone may call.
const LARGEST_OPEN_BODY: usize = 16 << 10;
const LARGEST_SIGNED_BODY: usize = 1 << 20;
const LONGEST_DISCARD: Duration = Duration::from_secs(10);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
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

/// `memory` grows with the body, and is to be kept until the request is answered.
pub async fn receive(
    body: axum::body::Body,
    headers: &HeaderMap,
    access: Access,
    payload_limit: usize,
    memory: &mut Allotment,
) -> Answer<Bytes> {
    let (limit, stated, cure) = match access {
        Access::Open => (LARGEST_OPEN_BODY, LARGEST_OPEN_BODY, ""),
        Access::Needs(_) | Access::OwnOr(_) => (
            payload_limit.saturating_add(SLACK),
            payload_limit,
            " or raise CONVOKE_MAX_PAYLOAD_BYTES",
        ),
    };
    let all = collect(body, headers, limit, memory).await?.ok_or_else(|| over(stated, cure))?;
    let text = all.slice_ref(all.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&all));
    let too_many = |why| Fault::new(StatusCode::PAYLOAD_TOO_LARGE, why);
    check_value_count("the body", &text, payload_limit).map_err(too_many)?;
    memory.grow_to(footprint(&text))?;
    Ok(text)
}

impl Intake {
    pub async fn take(
        self,
        body: axum::body::Body,
        headers: &HeaderMap,
        access: Access,
        payload_limit: usize,
        memory: &mut Allotment,
    ) -> Answer<Bytes> {
        match self {
            Self::Usual => receive(body, headers, access, payload_limit, memory).await,
            Self::Signed => {
                let all = collect(body, headers, LARGEST_SIGNED_BODY, memory).await?;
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
    memory: &mut Allotment,
) -> Answer<Option<Bytes>> {
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        discard(body);
        let why = "a compressed body is not taken: send it with no Content-Encoding";
        return Err(Fault::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
    }
    let declared = header(headers, CONTENT_LENGTH.as_str()).and_then(|text| text.parse().ok());
    if declared.is_some_and(|length: u64| length > limit as u64) {
        if !headers.contains_key(EXPECT) {
            discard(body);
        }
        return Ok(None);
    }
    let (mut pieces, mut length) = (Vec::new(), 0);
    while let Some(piece) = next_piece(&mut body).await? {
        length += piece.len();
        let has_room = memory.grow_to(2 * length);
        if length > limit || has_room.is_err() {
            discard(body);
            return Ok(has_room.map(|()| None)?);
        }
        pieces.push(piece);
    }
    Ok(Some(pieces.concat().into()))
}

async fn next_piece(body: &mut axum::body::Body) -> Answer<Option<Bytes>> {
    let silent = |_| {
        let why = format!("no more of the body came for {} s", LONGEST_SILENCE.as_secs());
        Fault::new(StatusCode::REQUEST_TIMEOUT, why)
    };
    let frame = tokio::time::timeout(LONGEST_SILENCE, body.frame()).await.map_err(silent)?;
    let frame =
        frame.transpose().map_err(|why| Fault::invalid(format!("the body broke off: {why}")))?;
    Ok(frame.map(|it| it.into_data().unwrap_or_default()))
}

fn over(limit: usize, cure: &str) -> Fault {
    let message = format!("the body is over the limit of {limit} bytes; reduce it{cure}");
    Fault::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// Many clients read no answer until they have sent the whole body.
pub fn discard(mut body: axum::body::Body) {
    let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(LONGEST_DISCARD, drain));
}
