//! Keeps the secrets that a call was given out of what comes back.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::Outcome;

/// Shorter text would match in too many places that are no secret.
const SHORTEST_HIDDEN: usize = 6;
const HIDDEN: &str = "[secret]";

pub struct Revealed(Vec<SecretString>);

impl Revealed {
    pub fn of<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let values = values.filter(|value| value.len() >= SHORTEST_HIDDEN).flat_map(spellings);
        Self::longest_first(values.map(SecretString::from))
    }

    /// One secret may hold another.
    fn longest_first(secrets: impl Iterator<Item = SecretString>) -> Self {
        let mut secrets = Vec::from_iter(secrets);
        secrets.sort_by_key(|secret| Reverse(secret.expose_secret().len()));
        Self(secrets)
    }

    pub fn with(&self, more: &Self) -> Self {
        Self::longest_first(self.0.iter().chain(&more.0).cloned())
    }

    /// The last place up to `end` at which growing text can be cut without parting a secret, or
    /// what may become one.
    pub(crate) fn safe_end(&self, text: &str, mut end: usize) -> usize {
        let secrets = || self.0.iter().map(ExposeSecret::expose_secret);
        for (start, _) in text.char_indices().rev() {
            let rest = &text[start..];
            let is_parted = |secret: &str| {
                start + secret.len() > end && (rest.starts_with(secret) || secret.starts_with(rest))
            };
            if start < end && secrets().any(is_parted) {
                end = start;
            }
        }
        end
    }

    pub fn hide_in_text(&self, text: &mut String) {
        for secret in self.0.iter().map(ExposeSecret::expose_secret) {
            if text.contains(secret) {
                *text = text.replace(secret, HIDDEN);
            }
        }
    }

    pub fn hide_in_json(&self, value: &mut Value) {
        match value {
            _ if self.0.is_empty() => {}
            Value::String(text) => self.hide_in_text(text),
            Value::Number(number) => {
                let digits = number.to_string();
                if self.0.iter().any(|secret| secret.expose_secret() == digits) {
                    *value = HIDDEN.into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_json(item)),
            Value::Object(map) => {
                for (mut key, mut item) in std::mem::take(map) {
                    self.hide_in_text(&mut key);
                    self.hide_in_json(&mut item);
                    map.insert(key, item);
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// The other side may echo a secret, in a reply or in an error.
    pub fn hide_in(&self, outcome: &mut Outcome) {
        match outcome {
            Outcome::Completed(output) | Outcome::Working { output, .. } => {
                self.hide_in_json(output)
            }
            Outcome::Failed(failure) => {
                self.hide_in_text(&mut failure.reason);
                failure.output.iter_mut().for_each(|output| self.hide_in_json(output));
            }
            Outcome::Unchanged => {}
        }
    }
}

/// As it is, inside JSON text, in Base64, and inside a URL as each usual encoder writes it.
fn spellings(secret: &str) -> BTreeSet<String> {
    const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    const COMPONENT: &AsciiSet =
        &STRICT.remove(b'!').remove(b'\'').remove(b'(').remove(b')').remove(b'*');
    const PATH: &AsciiSet = &STRICT.remove(b'/');
    let quoted = Value::from(secret).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let in_urls = [STRICT, COMPONENT, PATH].map(|set| utf8_percent_encode(secret, set).to_string());
    let others = [
        secret.to_owned(),
        in_json.to_owned(),
        in_json.replace('/', "\\/"),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        BASE64_STANDARD_NO_PAD.encode(secret),
        BASE64_URL_SAFE_NO_PAD.encode(secret),
    ];
    in_urls.into_iter().chain(others).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_echo_is_hidden_as_each_usual_encoder_writes_it() {
        let secrets = Revealed::of(["a b/c+d(e)=", "12345678"].into_iter());
        let mut echoed = json!([
            "a+b%2Fc%2Bd%28e%29%3D",
            "a%20b%2Fc%2Bd%28e%29%3D",
            "a%20b/c%2Bd%28e%29%3D",
            "a%20b%2Fc%2Bd(e)%3D",
            r"a b\/c+d(e)=",
            "YSBiL2MrZChlKT0",
            12_345_678,
        ]);
        secrets.hide_in_json(&mut echoed);
        assert_eq!(echoed, json!(vec![HIDDEN; 7]));
    }
}
