//! Canned model replies, for running with no key and no network.

use convoke_calls::model::{Completion, Prompt, Role, ToolCall};
use convoke_calls::{Failure, Tokens};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use convoke_calls::json::as_text;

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
    /// Reads `{"replies": [{"when": TEXT, "reply": TEXT_OR_JSON}]}`. The first match wins.
    pub fn parse(json: &str) -> Result<Self, String> {
        let form = r#"a script is {"replies": [{"when": "...", "reply": ...}]}"#;
        let script: Self =
            serde_json::from_str(json).map_err(|fault| format!("{fault}; {form}"))?;
        match script
            .replies
            .iter()
            .position(|entry| entry.reply.is_none() && entry.tools.is_empty())
        {
            Some(index) => Err(format!("replies[{index}] needs `reply` or `tools`; {form}")),
            None => Ok(script),
        }
    }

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
                "the offline script has no reply to this prompt; add {} to its `replies`",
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
