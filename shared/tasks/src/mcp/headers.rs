//! The headers in which versions with no handshake repeat parts of a request, for proxies to route by.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoke_calls::json::as_text;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

/// `schema` is that of the tool that the request calls, or null if it is not known.
pub(super) fn repeated(request: &Value, schema: &Value) -> HeaderMap {
    let mut headers = HeaderMap::new();
    add(&mut headers, "mcp-method", &request["method"]);
    add(&mut headers, "mcp-name", &request["params"]["name"]);
    add_arguments(&mut headers, &request["params"]["arguments"], schema);
    headers
}

fn add_arguments(headers: &mut HeaderMap, arguments: &Value, schema: &Value) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(header) = property["x-mcp-header"].as_str() {
            add(headers, &format!("mcp-param-{header}"), &arguments[name]);
        }
        add_arguments(headers, &arguments[name], property);
    }
}

fn add(headers: &mut HeaderMap, name: &str, value: &Value) {
    if matches!(value, Value::Null | Value::Array(_) | Value::Object(_)) {
        return;
    }
    let text = as_text(value);
    let is_bare = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !text.starts_with("=?base64?");
    let text = if is_bare { text } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(text)) {
        headers.insert(name, value);
    }
}
