//! Model calls: a flow's, LLM_CHAT_COMPLETE and LLM_TEXT_COMPLETE.

mod chat_history;
mod fallback;

use convoke_plan::models::canonical_provider;
use convoke_plan::{CallKind, Payment, TaskKind};

use crate::state::Task;

impl Task {
    /// The model as `provider/name`, if this is a model call. For display only: the price is looked
    /// up from the request that is sent.
    pub fn model(&self) -> Option<String> {
        let input = &self.spec.input;
        let name =
            input["model"].as_str().filter(|_| self.kind().traits().payment == Payment::ByToken)?;
        Some(match input["llmProvider"].as_str() {
            Some(provider) => format!("{}/{name}", canonical_provider(provider)),
            None => name.to_owned(),
        })
    }

    /// Whether it is a flow's model call, whose attempts go round a list of models.
    pub fn has_fallbacks(&self) -> bool {
        self.kind() == TaskKind::Call(CallKind::Model)
    }
}
