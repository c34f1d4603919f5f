//! Which model an attempt asks. Attempts go round the list, and only a whole round is a retry.

use convoke_calls::TaskNo;
use convoke_calls::json::as_text;
use serde_json::Value;

use crate::decide::Decision;
use crate::state::{Task, without_nulls};

/// The input that holds the model which one attempt was given.
const CHOSEN: &str = "model";

impl Task {
    /// Whether an answer to either attempt would do for the other. With `any_model`, it need not
    /// come from the same one of the fallbacks.
    pub(crate) fn asks_the_same_as(&self, other: &Self, any_model: bool) -> bool {
        match (self.spec.input.as_object(), other.spec.input.as_object()) {
            (Some(own), Some(others)) if any_model && self.has_fallbacks() => {
                let is_same =
                    |(key, value): (&String, _)| key == CHOSEN || others.get(key) == Some(value);
                own.len() == others.len() && own.iter().all(is_same)
            }
            _ => self.spec.input == other.spec.input,
        }
    }
}

impl Decision<'_> {
    pub(crate) fn models(&self, input: &Value) -> Vec<String> {
        match input["models"].as_array().filter(|models| !models.is_empty()) {
            Some(models) => models.iter().map(as_text).collect(),
            None => self.cx.models.to_vec(),
        }
    }

    fn models_tried(&self, task: &Task) -> u32 {
        self.run.uncancelled_attempts(task).count() as u32
    }

    /// For a task with fallbacks: the length of its list, and how many models it has tried.
    pub(crate) fn fallback_round(&self, task: &Task) -> Option<(u32, u32)> {
        let length = || self.models(&task.spec.input).len().max(1) as u32;
        task.has_fallbacks().then(|| (length(), self.models_tried(task)))
    }

    pub(crate) fn choose_model(
        &self,
        mut input: Value,
        earlier: Option<TaskNo>,
    ) -> Result<Value, String> {
        let models = self.models(&input);
        let tried = earlier.map_or(0, |earlier| self.models_tried(self.task(earlier)));
        let Some(model) = models.get(tried as usize % models.len().max(1)) else {
            return Err(
                "no model is named: set `model: provider/name` in the flow, or CONVOKE_MODEL"
                    .into(),
            );
        };
        input[CHOSEN] = model.as_str().into();
        Ok(without_nulls(input))
    }
}
