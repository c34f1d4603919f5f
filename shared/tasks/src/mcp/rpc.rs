//! JSON-RPC, as both transports carry it.

use convoke_calls::Failure;
use convoke_calls::json::as_text;
use serde_json::{Value, json};

const METHOD_NOT_FOUND: i64 = -32601;

pub(super) enum Fault {
    SessionGone,
    /// The server turned the request down, with this JSON-RPC code if it gave one.
    Refused(Option<i64>, Box<Failure>),
    Failed(Failure),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(super) fn is_response(message: &Value) -> bool {
    message["result"].is_object() || !message["error"].is_null()
}

/// `server` reads as in "the MCP server at ...".
pub(super) fn result(mut response: Value, server: &str) -> Result<Value, Fault> {
    let error = &response["error"];
    if error.is_null() {
        return Ok(response["result"].take());
    }
    let mut why = as_text(error.get("message").unwrap_or(error));
    if let Some(data) = error.get("data").filter(|data| !data.is_null()) {
        why = format!("{why} ({})", as_text(data));
    }
    let failure = Failure::retryable(format!("{server} failed the call: {why}"));
    Err(Fault::Refused(error["code"].as_i64(), failure.into()))
}

/// The response to a request that the server makes, which would otherwise wait for ever. This
/// client declares no capability, so it serves only `ping`.
pub(super) fn response_to(message: &Value) -> Option<Value> {
    let (id, method) = (message.get("id")?, message.get("method")?);
    let error = json!({"code": METHOD_NOT_FOUND, "message": "Method not found"});
    let (key, value) = if method == "ping" { ("result", json!({})) } else { ("error", error) };
    Some(json!({"jsonrpc": "2.0", "id": id, key: value}))
}
