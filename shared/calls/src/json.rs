//! Small helpers for JSON, and for the text that models and agents wrap it in.

use std::borrow::Cow;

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

/// Replaces each escape of half a surrogate pair with U+FFFD. JavaScript and Python write one when
/// they cut a string inside an emoji. It is valid JSON, but no Rust string can hold it.
pub fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE: usize = r"\ud83d".len();
    let unit_at =
        |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?, 16).ok();
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit_at(at), unit_at(at + ESCAPE)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => next = at + 2 * ESCAPE,
            (Some(0xD800..0xE000), _) => mended.to_mut().replace_range(at..at + ESCAPE, r"\ufffd"),
            _ => {}
        }
    }
    mended
}

/// Puts in quotes the `NaN` and `Infinity` that Python writes, which are no JSON.
pub fn with_finite_numbers(json: &str) -> String {
    let (mut mended, mut rest, mut is_in_text) = (String::new(), json, false);
    while let Some(next) = rest.chars().next() {
        let word = ["NaN", "Infinity", "-Infinity"]
            .into_iter()
            .find(|it| !is_in_text && rest.starts_with(it));
        let escaped = rest.strip_prefix('\\').and_then(|it| it.chars().next());
        let length = word.map_or(next.len_utf8() + escaped.map_or(0, char::len_utf8), str::len);
        let (quote, (piece, after)) =
            (if word.is_some() { "\"" } else { "" }, rest.split_at(length));
        mended.extend([quote, piece, quote]);
        (rest, is_in_text) = (after, is_in_text != (next == '"'));
    }
    mended
}

/// The JSON that another party wrote.
pub fn parse(text: &str) -> Option<Value> {
    serde_json::from_str(&without_lone_surrogates(text)).ok()
}

/// The object or array that a text holds.
pub fn structure(text: &str) -> Option<Value> {
    parse(text).filter(|value: &Value| value.is_object() || value.is_array())
}

/// The JSON that a text holds, or else the text.
pub fn json_or_text(text: &str) -> Value {
    parse(text).unwrap_or_else(|| text.into())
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

/// For where a single item need not be written as a list. Null is none.
pub fn one_or_many(written: &Value) -> &[Value] {
    match written {
        Value::Null | Value::Array(_) => items(written),
        one => std::slice::from_ref(one),
    }
}

/// Fields as a query or a form has them: a list repeats its key, and null is left out.
pub fn pairs(fields: &Map<String, Value>) -> Vec<(String, String)> {
    let of_field = |(name, value): (&String, &Value)| {
        let values = one_or_many(value).iter().filter(|it| !it.is_null());
        Vec::from_iter(values.map(|it| (name.clone(), as_text(it))))
    };
    fields.iter().flat_map(of_field).collect()
}

/// `under` with each top-level key of `over` replaced.
pub fn overlay(under: &Value, over: &Value) -> Value {
    let entries = [under, over].into_iter().filter_map(Value::as_object).flatten();
    entries.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_is_replaced_and_all_else_is_kept() {
        for (written, read) in [
            (r#""cut \ud83d""#, "cut \u{fffd}"),
            (r#""\uDE00é\ud83d\n""#, "\u{fffd}é\u{fffd}\n"),
            (r#""\ud83d\ud83d\ude00\u00e9""#, "\u{fffd}😀é"),
            (r#""\\ud83d \\\ud83d""#, "\\ud83d \\\u{fffd}"),
            (r"no JSON \ud83d \é\", r"no JSON \ud83d \é\"),
        ] {
            assert_eq!(json_or_text(written), read);
        }
    }
}
