//! The input of an SDK agent's run: `prompt`, `media`, `context` and `session_id`.

use serde_json::{Map, Value, json};

use crate::Plan;
use crate::fields::says_something;

/// Adds the `message` that the model gets. A caller of flows gives `message` in place of `prompt`.
pub fn complete_input(input: &mut Map<String, Value>) -> Result<(), String> {
    let given = |keys: &[&str]| {
        keys.iter().find_map(|key| input.get(*key).filter(|it| !it.is_null())).cloned()
    };
    let prompt = match given(&["prompt", "message", "query"]) {
        Some(Value::String(text)) => text,
        other => other.map(|it| it.to_string()).unwrap_or_default(),
    };
    let media = given(&["media", "_a2a_files"]).unwrap_or(json!([]));
    let message = match given(&["context"]).filter(says_something) {
        Some(context @ Value::Object(_)) => format!("Context:\n{context}\n\n{prompt}"),
        Some(_) => return Err("the input's `context` must be keys with values".to_owned()),
        None if prompt.trim().is_empty() && !says_something(&media) => {
            return Err("an agent needs a `prompt`, `media` or a `context`".to_owned());
        }
        None => prompt.clone(),
    };
    input.extend(
        [("prompt", prompt.into()), ("media", media), ("message", message.into())]
            .map(|(key, it)| (key.to_owned(), it)),
    );
    Ok(())
}

/// A served agent's caller gives only a message. The rest would let it choose what the functions trust.
pub fn check_callers_input(input: &Value) -> Result<(), String> {
    match ["context", "prompt", "media", "session_id"].iter().find(|key| input.get(**key).is_some())
    {
        Some(key) => Err(format!("`{key}` is for the agent's own program: send only a message")),
        None => Ok(()),
    }
}

/// The name of the thread that the input asks for.
pub fn session(plan: &Plan, input: &Value) -> Result<Option<String>, String> {
    match input.get("session_id").and_then(Value::as_str).filter(|it| !it.is_empty()) {
        Some(_) if !plan.has_memory() => Err(
            "`sessionId` is not supported by Convoke for a sequential or parallel agent, or beside `memory`: leave one out".to_owned(),
        ),
        session => Ok(session.map(str::to_owned)),
    }
}
