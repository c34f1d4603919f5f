//! Small helpers for JSON, and for the text that models and agents wrap it in.

use convoke_plan::Schema;
use serde_json::{Map, Value};

/// A string as it is, and anything else as JSON.
pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Trims a reply, and takes off a code fence around JSON.
pub fn unfence(reply: &str) -> &str {
    let reply = reply.trim();
    let Some(fenced) = reply.strip_prefix("```").and_then(|rest| rest.strip_suffix("```")) else {
        return reply;
    };
    match fenced.split_at_checked("json".len()) {
        Some((language, code)) if language.eq_ignore_ascii_case("json") => code.trim(),
        _ if structure(fenced).is_some() => fenced.trim(),
        _ => reply,
    }
}

/// The object or array that a text holds.
pub fn structure(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|value: &Value| value.is_object() || value.is_array())
}

/// The JSON that a text holds, or else the text.
pub fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// Reads text so that it matches `schema`: as JSON if that matches, or else as a string, since `42`
/// could be either.
pub fn conforming(text: &str, schema: &Schema) -> Result<Value, String> {
    let (parsed, plain) = (json_or_text(text), Value::from(text));
    match schema.check(&parsed) {
        Ok(()) => Ok(parsed),
        Err(_) if schema.source()["type"] == "string" => schema.check(&plain).map(|()| plain),
        Err(faults) => Err(faults),
    }
}

/// An object of the fields that are not null.
pub fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `under` with each top-level key of `over` replaced.
pub fn overlay(under: &Value, over: &Value) -> Value {
    let entries = [under, over].into_iter().filter_map(Value::as_object).flatten();
    entries.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>().into()
}
