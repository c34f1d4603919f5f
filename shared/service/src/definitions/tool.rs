//! A workflow as a tool, for MCP's clients.

use std::sync::Arc;

use convoke_engine::text_input;
use convoke_plan::{Plan, Problem};
use convoke_runtime::{Error, StartRequest};
use serde_json::{Map, Value, json};

/// The server's own tools, which no workflow can be named.
pub const GET_RUN: &str = "get_run";
pub const ANSWER_RUN: &str = "answer_run";
const LONGEST_NAME: usize = 128;
const THREAD: &str = "thread";
/// A flow gets its caller's text under all of these.
const TEXT_KEYS: [&str; 3] = ["message", "query", "_a2a_text"];

pub struct Tool {
    pub plan: Arc<Plan>,
}

impl Tool {
    pub(super) fn check(plan: &Plan) -> Result<(), Problem> {
        let place = if plan.is_flow { "mcp.enabled" } else { "metadata.mcp.enabled" };
        let is_legal = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
        let kind = plan.input_schema.as_ref().and_then(|schema| schema.source().get("type"));
        let why = match plan.name.as_str() {
            _ if !plan.is_served_over_mcp => return Ok(()),
            GET_RUN | ANSWER_RUN => "the server has a tool of this name: rename it".to_owned(),
            name if name.len() > LONGEST_NAME || !name.chars().all(is_legal) => {
                format!(
                    "a tool's name is up to {LONGEST_NAME} ASCII letters, digits, hyphens, underscores and dots: rename it"
                )
            }
            _ if kind.is_some_and(|it| it != "object") => {
                "a tool's arguments have names: make its input's schema an object".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Problem::new(place, why))
    }

    /// Its own, or else one of the keys that its steps read.
    pub fn input_schema(&self) -> Map<String, Value> {
        let written = self.plan.input_schema.as_ref().and_then(|it| it.source().as_object());
        let mut schema = Value::from(written.cloned().unwrap_or_default());
        schema["type"] = "object".into();
        if written.is_none() {
            let keys = self.plan.input_keys();
            let others = keys.iter().filter(|key| {
                !self.plan.is_sdk_agent && !self.is_text(key) && !key.starts_with("_a2a_")
            });
            schema["properties"] = others.map(|key| (key, json!({}))).collect();
            if keys.iter().any(|key| self.is_text(key)) {
                schema["properties"]["message"] =
                    json!({ "type": "string", "description": "The request, in words." });
                schema["required"] = json!(["message"]);
            }
        }
        if self.takes_thread() {
            let about = "A name that you choose for the conversation. Calls with the same name remember each other.";
            schema["properties"][THREAD] = json!({ "type": "string", "description": about });
        }
        schema.as_object().cloned().unwrap_or_default()
    }

    pub fn output_schema(&self) -> Option<&Map<String, Value>> {
        self.plan
            .output_schema
            .as_ref()?
            .source()
            .as_object()
            .filter(|it| it.get("type").is_some_and(|it| it == "object"))
    }

    fn is_text(&self, key: &str) -> bool {
        self.plan.is_flow && TEXT_KEYS.contains(&key) || self.plan.is_sdk_agent && key == "prompt"
    }

    fn takes_thread(&self) -> bool {
        let is_own = self
            .plan
            .input_schema
            .as_ref()
            .is_some_and(|it| it.source()["properties"].get(THREAD).is_some());
        self.plan.has_memory() && !is_own
    }

    pub(crate) fn request(&self, mut input: Map<String, Value>) -> Result<StartRequest, Error> {
        // These come from the server, never from a caller's data.
        input.retain(|key, _| !key.starts_with("_a2a_"));
        let thread = match self.takes_thread().then(|| input.shift_remove(THREAD)).flatten() {
            None | Some(Value::Null) => None,
            Some(Value::String(name)) => Some(name).filter(|it| !it.is_empty()),
            Some(_) => return Err(Error::Invalid(format!("the argument `{THREAD}` must be text"))),
        };
        if self.plan.input_schema.is_none()
            && self.plan.input_keys().iter().any(|key| self.is_text(key))
        {
            let missing =
                || Error::Invalid("the argument `message` must be given, as text".to_owned());
            let text =
                text_input(input.get("message").filter(|it| it.is_string()).ok_or_else(missing)?);
            for (key, value) in text.as_object().into_iter().flatten() {
                input.entry(key).or_insert_with(|| value.clone());
            }
        }
        Ok(StartRequest {
            name: self.plan.name.clone(),
            input: input.into(),
            thread,
            ..StartRequest::default()
        })
    }
}
