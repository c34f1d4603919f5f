//! Fills in secrets at call time, only where the definition asked for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Step, embed, read_setting};
use crate::path;

/// Where the definition itself wrote a secret reference. It is stored in the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretSite {
    place: Vec<Step>,
    /// In bytes, within the resolved string. The same text elsewhere in it is data.
    offset: usize,
    name: String,
    text: String,
    /// The reference was the whole string, so its value keeps its type.
    whole: bool,
}

impl SecretSite {
    pub(super) fn new(
        place: &[Step<&str>],
        offset: usize,
        name: &str,
        text: &str,
        whole: bool,
    ) -> Self {
        let owned = |step: &Step<&str>| match *step {
            Step::Index(index) => Step::Index(index),
            Step::Key(key) => Step::Key(key.to_owned()),
        };
        let place = place.iter().map(owned).collect();
        Self { place, offset, name: name.to_owned(), text: text.to_owned(), whole }
    }

    /// The `NAME` in `${workflow.secrets.NAME}`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The top-level key under which the reference stands.
    pub fn top_key(&self) -> Option<&str> {
        match self.place.first()? {
            Step::Key(key) => Some(key),
            Step::Index(_) => None,
        }
    }

    pub(super) fn written(&self) -> String {
        format!("${{{}}}", self.text)
    }

    fn read(&self, secret: &dyn Fn(&str) -> Option<String>) -> Option<Value> {
        let path = path::parse(&self.text).ok()?;
        let after_name = path.get(3..)?;
        read_setting(&secret(&self.name)?, after_name)
    }
}

/// Fills the sites and nothing else: data never expands. A site whose text is gone is skipped.
/// A missing secret gives null, or nothing when it stands inside other text.
pub fn fill_secrets(
    value: &mut Value,
    sites: &[SecretSite],
    secret: &dyn Fn(&str) -> Option<String>,
) {
    let mut strings: BTreeMap<&[Step], BTreeMap<usize, &SecretSite>> = BTreeMap::new();
    for site in sites {
        strings.entry(&site.place).or_default().insert(site.offset, site);
    }
    for (place, sites) in strings {
        let slot = place.iter().try_fold(&mut *value, |value, step| match step {
            Step::Index(index) => value.get_mut(index),
            Step::Key(key) => value.get_mut(key),
        });
        if let Some(slot) = slot
            && let Some(text) = slot.as_str()
        {
            *slot = fill(text, sites.into_values(), secret);
        }
    }
}

fn fill<'a>(
    text: &str,
    sites_in_order: impl Iterator<Item = &'a SecretSite>,
    secret: &dyn Fn(&str) -> Option<String>,
) -> Value {
    let mut filled = String::new();
    let mut copied = 0;
    for site in sites_in_order {
        let written = site.written();
        if site.whole && text == written {
            return site.read(secret).unwrap_or_default();
        }
        if let Some(before) = text.get(copied..site.offset)
            && text[site.offset..].starts_with(&written)
        {
            filled.push_str(before);
            if let Some(value) = site.read(secret).filter(|value| !value.is_null()) {
                embed(&value, &mut filled);
            }
            copied = site.offset + written.len();
        }
    }
    Value::String(filled + &text[copied..])
}
