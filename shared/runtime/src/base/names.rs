//! The rules for namespaces and labels, which go into stored keys.

use super::error::Error;

const LONGEST_NAMESPACE: usize = 40;
const LONGEST_LABEL: usize = 256;

/// A namespace is part of stored keys and of variables' names, so its alphabet is small.
pub fn check_namespace(name: &str) -> Result<(), String> {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    };
    if name.len() <= LONGEST_NAMESPACE && name.split('-').all(is_word) {
        return Ok(());
    }
    Err(format!(
        "a namespace is up to {LONGEST_NAMESPACE} lower-case letters and digits, with single hyphens between"
    ))
}

pub fn check_label(what: &str, label: &str) -> Result<(), Error> {
    if label.len() <= LONGEST_LABEL {
        return Ok(());
    }
    Err(Error::Invalid(format!("{what} is over the limit of {LONGEST_LABEL} bytes: shorten it")))
}

/// A name that no other namespace has.
pub fn qualified(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}
