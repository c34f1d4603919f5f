//! Which model an attempt asks. Attempts go round the list, and only a whole round is a retry.

use std::collections::HashSet;

use convoke_calls::json::as_text;
use convoke_calls::{TaskNo, TaskStatus};
use serde_json::Value;

use crate::decide::{Decision, Round};
use crate::state::{Run, Task, without_nulls};

/// The input that holds the model which one attempt was given.
const CHOSEN: &str = "model";

/// The attempt that would follow a failed one.
pub(crate) struct Fallback {
    model: String,
    /// The round that has just ended, if it begins another.
    pub after: Option<Round>,
}

impl Task {
    fn chosen_model(&self) -> &str {
        self.spec.input[CHOSEN].as_str().unwrap_or_default()
    }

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

impl Run {
    /// `task` and the attempts before it, newest first, since the run was last retried.
    pub(crate) fn recent_attempts<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        self.uncancelled_attempts(task).take_while(|it| it.run_reopenings == self.reopenings)
    }

    /// Why the task failed. With fallbacks that is each model's reason, since the last may matter least.
    pub(crate) fn why(&self, task: &Task) -> String {
        let mut latest: Vec<&Task> = Vec::new();
        for attempt in self.recent_attempts(task).take_while(|it| it.has_fallbacks()) {
            if latest.iter().all(|newer| newer.chosen_model() != attempt.chosen_model()) {
                latest.push(attempt);
            }
        }
        let each = latest.iter().rev().map(|it| format!("{}: {}", it.chosen_model(), it.why()));
        if latest.len() > 1 { Vec::from_iter(each).join("; then ") } else { task.why().to_owned() }
    }
}

impl Decision<'_> {
    pub(crate) fn models(&self, input: &Value) -> Vec<String> {
        let mut models = match input["models"].as_array().filter(|models| !models.is_empty()) {
            Some(models) => models.iter().map(as_text).collect(),
            None => self.cx.models.to_vec(),
        };
        let mut seen = HashSet::new();
        models.retain(|model| seen.insert(model.clone()));
        models
    }

    /// It passes over a model that has failed for good, which might be paid to fail again.
    pub(crate) fn fallback(&self, task: &Task) -> Option<Fallback> {
        let models = self.models(&task.spec.input);
        let place = |it: &Task| models.iter().position(|model| model == it.chosen_model());
        let attempts = Vec::from_iter(self.run.recent_attempts(task));
        let is_open = |&index: &usize| {
            attempts.iter().all(|it| place(it) != Some(index) || it.status.is_retryable())
        };
        let after = place(task).map_or(models.len(), |index| index + 1);
        let next = (after..models.len()).chain(0..after).find(is_open)?;
        let places = Vec::from_iter(self.run.uncancelled_attempts(task).map(place));
        let retries = places.windows(2).filter(|pair| pair[0] <= pair[1]).count() as u32;
        let until =
            attempts.iter().filter_map(|it| Some(it.ended?.saturating_add(it.retry_after?)));
        let retry_after = until.max().unwrap_or(0).saturating_sub(self.cx.now);
        let latest = |index| attempts.iter().find(|it| place(it) == Some(index));
        let is_busy = (0..models.len()).filter(is_open).filter_map(latest).all(|it| it.was_busy);
        let round = Round { retries, retry_after, is_busy };
        Some(Fallback { model: models[next].clone(), after: (next < after).then_some(round) })
    }

    pub(crate) fn choose_model(
        &self,
        mut input: Value,
        earlier: Option<TaskNo>,
    ) -> Result<Value, String> {
        let models = self.models(&input);
        let chosen = earlier.map(|earlier| self.task(earlier)).and_then(|earlier| {
            if earlier.status == TaskStatus::Canceled {
                return Some(earlier.chosen_model().to_owned());
            }
            let is_automatic = earlier.run_reopenings == self.run.reopenings;
            self.fallback(earlier).filter(|_| is_automatic).map(|next| next.model)
        });
        let model = chosen.filter(|it| models.contains(it)).or(models.into_iter().next());
        input[CHOSEN] = (model.map(Value::from))
            .ok_or("no model is named: set `model: provider/name` in the flow, or CONVOKE_MODEL")?;
        Ok(without_nulls(input))
    }
}
