//! Model calls. A flow's and Conductor's make the same [`Prompt`] and get the same [`Completion`].
//! They differ only in the JSON at either end, which [`flow`] and [`conductor`] hold.

mod adapt;
mod completion;
pub mod conductor;
mod estimate;
pub mod flow;
mod media;
mod message;
mod prompt;
mod provider;
mod tool_schema;

pub use adapt::{Adapted, Seal};
pub use completion::{Completion, Ending};
pub use media::{Media, Source};
pub use message::{Conversation, Message, Part, Role, ToolCall, ToolResult};
pub use prompt::{BEGIN, Prompt, Tool, wire_name};
pub use provider::{Dialect, Provider, ProviderSettings, REGIONS, Wire};

use self::flow::Purpose;
use crate::{BudgetLevel, Failure, Outcome, Reply, Spent, TaskId, Unknown};

pub struct ModelCall {
    /// In lower case.
    pub provider: String,
    pub prompt: Prompt,
    format: Format,
    /// The budget that has lowered its output limit.
    curbed_by: Option<BudgetLevel>,
}

/// Whether the task's JSON is in a flow's format or in Conductor's.
enum Format {
    Flow(Purpose),
    Conductor,
}

impl ModelCall {
    /// As `provider/name`.
    pub fn model(&self) -> String {
        format!("{}/{}", self.provider, self.prompt.name)
    }

    /// Lowers the output limit to what a budget has left.
    pub fn curb(&mut self, tokens: u64, budget: BudgetLevel) {
        self.prompt.tuning.lower_limit(tokens);
        self.curbed_by = Some(budget);
    }

    /// A completion that cannot be used still counts as spent.
    pub fn reply(&self, mut completion: Completion, task: TaskId) -> Reply {
        completion.name_calls(task);
        completion.stop_at(&self.prompt.stop_words);
        let spent = completion.usage.map_or(Spent::Unknown(Unknown::NoCount), Spent::Known);
        if let (Some(budget), Ending::CutOff) = (self.curbed_by, &completion.ending) {
            let left = self.prompt.tuning.limit();
            let why =
                format!("the reply was cut off at the {left} tokens that its budget had left");
            let so_far = serde_json::json!({ "content": completion.text });
            return Reply {
                outcome: Failure::over_budget(budget, &why).with_output(so_far).into(),
                spent,
            };
        }
        let output = match &self.format {
            Format::Flow(purpose) => flow::output(completion, &self.prompt, purpose),
            Format::Conductor => conductor::output(&completion, &self.prompt),
        };
        Reply { outcome: output.map_or_else(Outcome::from, Outcome::Completed), spent }
    }

    /// The failure for a prompt that does not fit the model's context. An agent makes room after it.
    pub fn too_long(&self, why: &str) -> Failure {
        match self.format {
            Format::Flow(_) => flow::too_long(why),
            Format::Conductor => Failure::terminal(why),
        }
    }
}
