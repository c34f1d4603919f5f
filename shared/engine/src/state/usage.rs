//! What calls used and cost.

use convoke_calls::{Millis, TaskNo};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::state::{Run, is_default};

pub const DAY: Millis = 24 * 3_600_000;
/// A name that came from data may be of any length.
const LONGEST_MODEL: usize = 256;
const NANOS_PER_DOLLAR: f64 = 1e9;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    #[serde(skip_serializing_if = "is_default")]
    pub model_calls: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub input_tokens: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub output_tokens: u64,
    /// Whole billionths of a dollar, so that sums are exact.
    #[serde(skip_serializing_if = "is_default")]
    pub nanos: u64,
    /// Model calls whose cost is not in `nanos`, for want of a price.
    #[serde(skip_serializing_if = "is_default")]
    pub unpriced_calls: u64,
    /// Calls of any kind that were sent and lost.
    #[serde(skip_serializing_if = "is_default")]
    pub calls_in_doubt: u64,
    /// The part of `nanos` that is the most which calls may have cost: those in doubt, and those whose
    /// reply had no usage.
    #[serde(skip_serializing_if = "is_default")]
    pub estimated_nanos: u64,
}

impl Usage {
    /// One call in doubt that has no price, or none yet.
    pub fn doubt() -> Self {
        Self { calls_in_doubt: 1, ..Self::default() }
    }

    pub fn nanos_in(usd: f64) -> u64 {
        (usd * NANOS_PER_DOLLAR).round() as u64
    }

    pub fn usd(&self) -> f64 {
        self.nanos as f64 / NANOS_PER_DOLLAR
    }

    pub fn estimated_usd(&self) -> f64 {
        self.estimated_nanos as f64 / NANOS_PER_DOLLAR
    }

    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }

    pub fn minus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    fn combine(self, other: Self, by: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            model_calls: by(self.model_calls, other.model_calls),
            input_tokens: by(self.input_tokens, other.input_tokens),
            output_tokens: by(self.output_tokens, other.output_tokens),
            nanos: by(self.nanos, other.nanos),
            unpriced_calls: by(self.unpriced_calls, other.unpriced_calls),
            calls_in_doubt: by(self.calls_in_doubt, other.calls_in_doubt),
            estimated_nanos: by(self.estimated_nanos, other.estimated_nanos),
        }
    }

    /// The form that users see.
    pub fn to_json(&self) -> Value {
        let mut shown = json!({
            "model_calls": self.model_calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "tokens": self.tokens(),
            "usd": self.usd(),
            "unpriced_calls": self.unpriced_calls,
        });
        if self.calls_in_doubt > 0 || self.estimated_nanos > 0 {
            shown["calls_in_doubt"] = self.calls_in_doubt.into();
            shown["estimated_usd"] = self.estimated_usd().into();
        }
        shown
    }
}

impl Run {
    /// The usage of the run's own calls, including those of failed and dropped attempts.
    pub fn usage(&self) -> Usage {
        self.spending.values().copied().fold(Usage::default(), Usage::plus)
    }

    pub(crate) fn spend(&mut self, task: TaskNo, usage: Usage, at: Millis) {
        let task = &mut self.tasks[task];
        task.usage = Some(task.usage.unwrap_or_default().plus(usage));
        if !is_default(&usage) {
            let model = task.model().map(|name| name.chars().take(LONGEST_MODEL).collect());
            let spent = self.spending.entry((at / DAY, model)).or_default();
            *spent = spent.plus(usage);
        }
    }
}
