//! The nodes of the steps that call a model.

use convoke_expr::Template;
use serde_json::{Value, json};

use super::nodes::{Reach, as_literal};
use super::steps::{Builder, Listed};
use super::written::{AgentStep, ModelStep, Models, Text};
use crate::problem::join;
use crate::{CallKind, Kind, Node, Problem};

const CALLERS_TEXT: [&str; 3] = ["trigger.message", "trigger.query", "trigger._a2a_text"];

/// Whether a flow does anything of its own with the files that it is sent.
pub(super) fn mentions_files(written: &Value) -> bool {
    match written {
        Value::String(text) => ["trigger.files", "_a2a_files"].iter().any(|it| text.contains(it)),
        Value::Array(items) => items.iter().any(mentions_files),
        Value::Object(keys) => {
            keys.iter().any(|(key, it)| key != "description" && mentions_files(it))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

pub(crate) fn has_callers_text(template: &Template) -> bool {
    template.references().iter().any(|found| CALLERS_TEXT.contains(&found.text.as_str()))
}

impl Builder<'_> {
    pub fn agent_node(&self, id: &str, step: &AgentStep, listed: &Listed) -> Node {
        let place = &listed.place;
        if step.goal.is_none() && step.messages.is_none() {
            self.refuse(place, "needs `goal`");
        }
        if step.memory && step.messages.is_some() {
            self.refuse(&join(place, "messages"), "cannot be given with `memory`: remove one");
        }
        let settings = json!({
            "stream": step.stream.then_some(true),
            "max_tokens": step.max_tokens.map(|it| it.0),
            "temperature": step.temperature.map(|it| it.0),
            "effort": step.effort,
        });
        let mut turn = self.model_node(id, &step.model, &step.output_schema, settings, place);
        turn.policy.adjust(listed.retries.map(|it| it.0), None, &turn.kind);
        let input = json!({
            "goal": text(&step.goal),
            "system_prompt": text(&step.system_prompt),
            "messages": step.messages,
            "memory": step.memory.then_some(true),
            "attachments": self.attachments(&step.attachments, text(&step.goal)),
        });
        let kind = Kind::AgentLoop(Box::new(self.agent(step, turn, place)));
        self.new_node(id, kind, &input, place, Reach::Run)
    }

    pub fn llm_call(&self, id: &str, step: &ModelStep, place: &str) -> Node {
        let input = json!({
            "prompt": step.prompt.0,
            "stream": step.stream.then_some(true),
            "system_prompt": text(&step.system_prompt),
            "attachments": self.attachments(&step.attachments, Some(&step.prompt.0)),
            "max_tokens": step.max_tokens.map(|it| it.0),
            "temperature": step.temperature.map(|it| it.0),
            "effort": step.effort,
        });
        self.model_node(id, &step.model, &step.output_schema, input, place)
    }

    fn model_node(
        &self,
        id: &str,
        own: &Option<Models>,
        schema: &Option<Value>,
        mut input: Value,
        place: &str,
    ) -> Node {
        self.check_models(own.as_ref(), place);
        if schema.is_some() && input["stream"] == true {
            let why = "cannot be given with `output_schema`, since the caller would get all of the unchecked JSON: remove one";
            self.refusals.add(Problem::new(join(place, "stream"), why));
        }
        let schema = self.schema(schema, &join(place, "output_schema"));
        input["output_schema"] = schema.map(|schema| as_literal(schema.source())).into();
        input["models"] = json!(own.as_ref().or(self.model).map(Models::list));
        self.new_node(id, Kind::Call(CallKind::Model), &input, place, Reach::Run)
    }

    /// A caller's files go with the caller's text, since the model would else answer about what it never saw.
    fn attachments(&self, written: &Option<Value>, prompt: Option<&str>) -> Option<Value> {
        let has_text = has_callers_text(&Template::parse_flow(&prompt.into()));
        let usual = (has_text && !self.mentions_files).then(|| "{{trigger._a2a_files}}".into());
        written.clone().or(usual)
    }

    pub fn check_models(&self, models: Option<&Models>, place: &str) {
        for model in models.into_iter().flat_map(Models::list) {
            if !model.contains(['/', '{']) {
                let why = format!(
                    "\"{model}\" needs its provider, as in openai/{model} or anthropic/{model}"
                );
                self.refusals.add(Problem::new(join(place, "model"), why));
            }
        }
    }
}

fn text(written: &Option<Text>) -> Option<&str> {
    written.as_ref().map(|text| text.0.as_str())
}
