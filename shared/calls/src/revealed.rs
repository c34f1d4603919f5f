//! Keeps the secrets that a call was given out of what comes back.

use std::cmp::Reverse;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::Outcome;

/// Shorter text would match in too many places that are no secret.
const SHORTEST_HIDDEN: usize = 6;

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
                *text = text.replace(secret, "[secret]");
            }
        }
    }

    /// The other side may echo a secret, in a reply or in an error.
    pub fn hide_in(&self, outcome: &mut Outcome) {
        let mut hide = |text: &mut String| self.hide_in_text(text);
        match outcome {
            _ if self.0.is_empty() => {}
            Outcome::Completed(output) | Outcome::Working { output, .. } => {
                each_text(output, &mut hide)
            }
            Outcome::Failed(failure) => {
                hide(&mut failure.reason);
                failure.output.iter_mut().for_each(|output| each_text(output, &mut hide));
            }
            Outcome::Unchanged => {}
        }
    }
}

/// As it is, inside JSON text, and inside a URL.
fn spellings(secret: &str) -> [String; 3] {
    let quoted = Value::from(secret).to_string();
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [secret.to_owned(), quoted[1..quoted.len() - 1].to_owned(), in_url]
}

fn each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(map) => {
            for (mut key, mut item) in std::mem::take(map) {
                visit(&mut key);
                each_text(&mut item, visit);
                map.insert(key, item);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
