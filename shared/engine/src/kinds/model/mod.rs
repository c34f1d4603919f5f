//! Model calls: a flow's, LLM_CHAT_COMPLETE and LLM_TEXT_COMPLETE.

mod chat_history;
mod fallback;

use convoke_plan::{CallKind, TaskKind};

use crate::state::Task;

impl Task {
    /// Whether it is a flow's model call, whose attempts go round a list of models.
    pub fn has_fallbacks(&self) -> bool {
        self.kind() == TaskKind::Call(CallKind::Model)
    }
}
