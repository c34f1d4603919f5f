//! One request in the audit log.

use convoke_engine::{Answer, Millis, RunId};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) const ERASED: &str = "[erased]";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// Give the lowest as `before` to read on.
    #[serde(default)]
    pub number: u64,
    pub at: Millis,
    pub actor: String,
    /// The id of the key, or the token's issuer.
    pub credential: Option<String>,
    /// The method and the path.
    pub request: String,
    /// The HTTP status. Without one, the request may or may not have taken effect.
    pub status: Option<u16>,
    /// What it was about, where the path does not say.
    pub detail: Option<String>,
}

/// What a request was about.
pub struct Detail {
    pub(super) text: String,
    /// What follows the text, for as long as this run is kept.
    pub(super) values: Option<(RunId, String)>,
}

impl From<String> for Detail {
    fn from(text: String) -> Self {
        Self { text, values: None }
    }
}

impl Detail {
    /// Of an answer to an approval in this run.
    pub fn of_answer(run: RunId, answer: &Answer) -> Option<Self> {
        let text = format!("digest {}", answer.digest.as_ref()?);
        Some(match Value::from(answer.edits.clone()) {
            _ if answer.edits.is_empty() => text.into(),
            edits => Self { text, values: Some((run, format!("set {edits}"))) },
        })
    }
}

/// Takes a word out of the log.
pub(super) struct Mask<'a> {
    pub word: &'a str,
    /// Nobody can take their own name out.
    pub eraser: &'a str,
}

impl Mask<'_> {
    pub fn entry(&self, entry: &mut AuditEntry) {
        if entry.actor == self.word && self.word != self.eraser {
            entry.actor = ERASED.to_owned();
        }
        // The method and `api` come first, and then what kind of thing it was about.
        let segment = |(place, it)| {
            let is_it = place > 2 && percent_decode_str(it).decode_utf8_lossy() == self.word;
            if is_it { ERASED } else { it }
        };
        entry.request = Vec::from_iter(entry.request.split('/').enumerate().map(segment)).join("/");
        self.detail(&mut entry.detail);
    }

    /// It leaves the longer words and ids that only hold the word.
    pub fn detail(&self, detail: &mut Option<String>) {
        let Some(text) = detail else { return };
        let goes_on =
            |next: Option<char>| next.is_some_and(|it| it.is_alphanumeric() || "-_".contains(it));
        let (mut masked, mut copied) = (String::new(), 0);
        for (at, _) in text.match_indices(self.word) {
            let (before, after) = (&text[..at], &text[at + self.word.len()..]);
            if !goes_on(before.chars().next_back()) && !goes_on(after.chars().next()) {
                masked.extend([&text[copied..at], ERASED]);
                copied = at + self.word.len();
            }
        }
        *text = masked + &text[copied..];
    }
}
