//! A tenant. Its runs, definitions, secrets, connections and keys are isolated from all others'.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const DEFAULT: &str = "default";
const LONGEST: usize = 40;

/// It is part of stored keys and of variables' names, so its alphabet is small.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Namespace(Arc<str>);

impl Namespace {
    pub fn is_default(&self) -> bool {
        self.as_str() == DEFAULT
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A name that no other namespace has.
    pub fn qualify(&self, name: &str) -> String {
        format!("{self}/{name}")
    }
}

impl Default for Namespace {
    fn default() -> Self {
        Self(DEFAULT.into())
    }
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
        };
        if name.len() <= LONGEST && name.split('-').all(is_word) {
            return Ok(Self(name.into()));
        }
        Err(format!(
            "a namespace is up to {LONGEST} lower-case letters and digits, with single hyphens between"
        ))
    }
}

impl TryFrom<String> for Namespace {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
