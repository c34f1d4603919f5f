//! Model calls. A flow's and Conductor's make the same [`Prompt`] and get the same [`Completion`].
//! They differ only in the JSON at either end, which [`flow`] and [`conductor`] hold.

mod completion;
pub mod conductor;
pub mod flow;
mod message;
mod prompt;
mod provider;

pub use completion::{Completion, Ending};
pub use message::{Conversation, Message, Part, Role, ToolCall, ToolResult};
pub use prompt::{BEGIN, Prompt, Tool, wire_name};
pub use provider::{ProviderSettings, Wire};

use crate::{Outcome, Reply, Spent, TaskId, Unknown};

pub struct ModelCall {
    /// In lower case.
    pub provider: String,
    pub prompt: Prompt,
    format: Format,
}

/// Whether the task's JSON is in a flow's format or in Conductor's.
#[derive(Clone, Copy)]
enum Format {
    Flow,
    Conductor,
}

impl ModelCall {
    fn new(provider: &str, prompt: Prompt, format: Format) -> Self {
        Self { provider: provider.trim().to_lowercase(), prompt, format }
    }

    /// A completion that cannot be used still counts as spent.
    pub fn reply(&self, mut completion: Completion, task: TaskId) -> Reply {
        completion.name_calls(task);
        let spent = completion.usage.map_or(Spent::Unknown(Unknown::NoCount), Spent::Known);
        let output = match self.format {
            Format::Flow => flow::output(completion, &self.prompt),
            Format::Conductor => conductor::output(&completion, &self.prompt),
        };
        Reply { outcome: output.map_or_else(Outcome::from, Outcome::Completed), spent }
    }
}
