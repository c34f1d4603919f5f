//! The models that a definition names.

use serde_json::Value;

use super::canonical_provider;
use crate::{CallKind, Kind, Node, Plan};

/// A step or a task that calls a model.
pub struct ModelUse<'a> {
    /// Those of its fallbacks that are named outright, as `provider/name`.
    pub models: Vec<String>,
    pub has_tools: bool,
    /// The node of its calls.
    pub(super) node: &'a Node,
}

impl Plan {
    /// `default` is for a flow that names no model.
    pub fn model_uses(&self, default: &[String]) -> impl Iterator<Item = ModelUse<'_>> {
        self.nodes.iter().filter_map(move |step| {
            let agent = if let Kind::AgentLoop(agent) = &step.kind { Some(agent) } else { None };
            let node = agent.map_or(step, |agent| &agent.turn);
            let input = &node.source["inputParameters"];
            let list = |key: &str| input[key].as_array().map_or(&[][..], Vec::as_slice);
            let mut models: Vec<String> = match node.kind {
                Kind::Call(CallKind::Model) if list("models").is_empty() => default.to_vec(),
                Kind::Call(CallKind::Model) => {
                    list("models").iter().filter_map(Value::as_str).map(str::to_owned).collect()
                }
                Kind::Call(CallKind::ChatComplete | CallKind::TextComplete) => {
                    let provider = canonical_provider(input["llmProvider"].as_str()?);
                    vec![format!("{provider}/{}", input["model"].as_str()?)]
                }
                _ => return None,
            };
            models.retain(|model| !self.holds_reference(model));
            let has_tools = agent.map_or(list("tools").len(), |agent| agent.tools.len()) > 0;
            Some(ModelUse { models, has_tools, node })
        })
    }
}
