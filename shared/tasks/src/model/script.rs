//! Canned model replies, for running with no key and no network.

use convoke_engine::Failure;
use serde::Deserialize;
use serde_json::{Value, json};

use super::completion::Completion;
use super::conversation::Turn;
use super::prompt::Prompt;
use crate::text::render;

const SUGGESTED_CHARACTERS: usize = 60;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelScript {
    replies: Vec<Entry>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// Text that occurs in the prompt. Left out, it matches every prompt.
    #[serde(default)]
    when: String,
    reply: Value,
}

impl ModelScript {
    /// Reads `{"replies": [{"when": TEXT, "reply": TEXT_OR_JSON}]}`. The first match wins.
    pub fn parse(json: &str) -> Result<Self, String> {
        serde_json::from_str(json).map_err(|fault| {
            format!(r#"{fault}; a script is {{"replies": [{{"when": "...", "reply": ...}}]}}"#)
        })
    }

    pub(super) fn answer(&self, prompt: &Prompt) -> Result<Completion, Failure> {
        let turns: Vec<String> = prompt.turns.iter().map(Turn::text).collect();
        let matches = |entry: &&Entry| turns.iter().any(|turn| turn.contains(&entry.when));
        let entry = self.replies.iter().find(matches).ok_or_else(|| {
            let opening = turns.iter().take(1).flat_map(|turn| turn.chars());
            let opening: String = opening.take(SUGGESTED_CHARACTERS).collect();
            Failure::terminal(format!(
                "the offline script has no reply to this prompt; add {} to its `replies`",
                json!({"when": opening, "reply": "..."})
            ))
        })?;
        Ok(Completion { text: render(&entry.reply), ..Completion::default() })
    }
}
