//! Canned model replies, for running with no key and no network.

use convoke_calls::model::{Completion, Prompt, Role, ToolCall};
use convoke_calls::{Failure, Tokens};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use convoke_calls::json::as_text;

const SUGGESTED_CHARACTERS: usize = 60;

/// A list of `{"when": TEXT, "reply": TEXT_OR_JSON}`. The first match wins.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<Entry>")]
pub struct ModelScript {
    replies: Vec<Entry>,
}

impl TryFrom<Vec<Entry>> for ModelScript {
    type Error = String;

    fn try_from(replies: Vec<Entry>) -> Result<Self, String> {
        match replies.iter().position(|entry| entry.reply.is_none() && entry.tools.is_empty()) {
            Some(index) => Err(format!("replies[{index}] needs `reply` or `tools`")),
            None => Ok(Self { replies }),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// Text that occurs in the prompt. Left out, it matches every prompt.
    #[serde(default)]
    when: String,
    /// Text that occurs in the prompt's last turn, such as a tool's result.
    #[serde(default)]
    last: String,
    reply: Option<Value>,
    #[serde(default)]
    tools: Vec<Call>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

impl ModelScript {
    /// Begins the reason of a call that no entry matches.
    pub const NO_REPLY: &str = "the offline script has no reply to this prompt";

    pub(super) fn answer(&self, prompt: &Prompt) -> Result<Completion, Failure> {
        // Tools' results are one turn with the message that called them.
        let turns = prompt.messages().chunk_by(|_, next| next.role == Role::Tool);
        let turns: Vec<String> = turns
            .map(|turn| turn.iter().map(|it| it.text()).collect::<Vec<_>>().join("\n"))
            .collect();
        let matches = |entry: &&Entry| {
            turns.iter().any(|turn| turn.contains(&entry.when))
                && turns.last().is_some_and(|turn| turn.contains(&entry.last))
        };
        let entry = self.replies.iter().find(matches).ok_or_else(|| {
            let opening = turns.iter().take(1).flat_map(|turn| turn.chars());
            let opening: String = opening.take(SUGGESTED_CHARACTERS).collect();
            Failure::terminal(format!(
                "{}; add {} to its `replies`",
                Self::NO_REPLY,
                json!({"when": opening, "reply": "..."})
            ))
        })?;
        let call = |call: &Call| ToolCall {
            id: String::new(),
            name: call.name.clone(),
            arguments: call.arguments.clone().into(),
        };
        Ok(Completion {
            text: entry.reply.as_ref().map(as_text).unwrap_or_default(),
            calls: entry.tools.iter().map(call).collect(),
            usage: Some(Tokens::default()),
            ..Completion::default()
        })
    }
}
