//! An agent of the OpenAI Agents SDK, as Conductor's SDKs send it: its object, field by field.

use serde_json::{Map, Value, json};

use super::config::{CONFIG, refuse_all, unsupported};
use crate::Problems;
use crate::fields::Notes;
use crate::limits::check_definition_depth;
use crate::problem::join;

/// The `agentConfig` that it stands for.
pub fn from_openai(raw: &Value) -> Result<Value, Problems> {
    check_definition_depth(raw)?;
    let notes = Notes::default();
    let config = agent(raw, "rawConfig", &notes);
    Problems::or(notes.into_vec(), config)
}

/// An object whose keys are taken one by one. Whatever is left is refused.
struct Keys<'a> {
    left: Map<String, Value>,
    place: String,
    notes: &'a Notes,
}

impl<'a> Keys<'a> {
    fn of(written: &Value, place: String, notes: &'a Notes) -> Self {
        let mut left = written.as_object().cloned().unwrap_or_default();
        left.shift_remove("_type");
        Self { left, place, notes }
    }

    /// JavaScript's SDK has `modelSettings` for Python's `model_settings`.
    fn take(&mut self, key: &str) -> Value {
        let is_it = |it: &&String| it.replace('_', "").eq_ignore_ascii_case(&key.replace('_', ""));
        let written = self.left.keys().find(is_it).cloned();
        written.and_then(|it| self.left.shift_remove(&it)).filter(|it| it != "").unwrap_or_default()
    }

    fn inner(&mut self, key: &str) -> Self {
        Self::of(&self.take(key), join(&self.place, key), self.notes)
    }

    fn list(&mut self, key: &str, read: fn(&Value, &str, &Notes) -> Value) -> Vec<Value> {
        let written = self.take(key);
        let items = written.as_array().into_iter().flatten().enumerate();
        items
            .map(|(index, it)| read(it, &format!("{}.{key}[{index}]", self.place), self.notes))
            .collect()
    }

    /// For a key that the SDK fills in by itself.
    fn allow_only(&mut self, key: &str, usual: &Value) {
        let written = self.take(key);
        if !written.is_null() && written != *usual {
            self.refuse(key, &format!("leave it at {usual}"));
        }
    }

    fn refuse(&self, key: &str, cure: &str) {
        self.notes.add(unsupported(&join(&self.place, key), cure));
    }

    fn refuse_rest(self) {
        refuse_all(&self.left, &self.place, self.notes);
    }
}

fn agent(raw: &Value, place: &str, notes: &Notes) -> Value {
    if raw["_type"] != "Agent" {
        notes.add(unsupported(
            place,
            "give an Agent itself: no `handoff()`, and none that leads back to an earlier one",
        ));
        return Value::Null;
    }
    let mut keys = Keys::of(raw, place.to_owned(), notes);
    let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    let name = keys.take("name").as_str().map(|name| name.replace(|c| !is_plain(c), "_"));
    let model = match keys.take("model") {
        Value::String(name) if !name.contains('/') => format!("openai/{name}").into(),
        Value::Object(_) => {
            keys.refuse("model", "give its name, as in openai/gpt-6-luna");
            Value::Null
        }
        other => other,
    };
    let output_type = match keys.take("output_type") {
        text if text.is_null() || text == "text" => Value::Null,
        schema if schema["type"] == "object" && schema["_type"].is_null() => {
            json!({ "schema": schema })
        }
        _ => {
            keys.refuse("output_type", "it came without a JSON Schema, so use a Pydantic model");
            Value::Null
        }
    };
    let instructions = keys.take("instructions");
    if instructions.is_object() {
        keys.refuse("instructions", "give the text itself, and no function");
    }
    let mut settings = keys.inner("model_settings");
    let (mut reasoning, mut text) = (settings.inner("reasoning"), settings.inner("text"));
    let config = json!({
        "name": name,
        "description": keys.take("handoff_description"),
        "instructions": instructions,
        "model": model,
        "temperature": settings.take("temperature"),
        "maxTokens": settings.take("max_tokens"),
        "reasoningEffort": reasoning.take("effort"),
        "outputType": output_type,
        "tools": keys.list("tools", tool),
        "agents": keys.list("handoffs", agent),
        "synthesize": false,
    });
    keys.take("event_emitter");
    keys.allow_only("tool_use_behavior", &"run_llm_again".into());
    keys.allow_only("reset_tool_choice", &true.into());
    settings.allow_only("parallel_tool_calls", &true.into());
    settings.allow_only("tool_choice", &"auto".into());
    settings.allow_only("verbosity", &"low".into());
    text.allow_only("verbosity", &"low".into());
    [keys, settings, reasoning, text].into_iter().for_each(Keys::refuse_rest);
    config
}

fn tool(raw: &Value, place: &str, notes: &Notes) -> Value {
    let (description, kind) = (&raw["description"], &raw["_type"]);
    if let Some(name) = raw.get("_worker_ref") {
        json!({ "name": name, "description": description, "inputSchema": raw["parameters"] })
    } else if kind == "AgentTool" {
        let config = json!({ CONFIG: agent(&raw["agent"], &join(place, "agent"), notes) });
        json!({ "name": raw["name"], "description": description, "toolType": "agent_tool", "config": config })
    } else {
        notes.add(unsupported(
            place,
            &format!("give a function or an agent, not {:.40}", kind.to_string()),
        ));
        Value::Null
    }
}
