//! What one budget has used.

use std::collections::BTreeSet;

use convoke_engine::{TaskId, Usage};
use convoke_plan::Budget;
use serde::{Deserialize, Serialize};

use crate::stores::Cost;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    /// Counted as they start, so that racing calls cannot pass the limit.
    model_calls: u64,
    tokens: u64,
    nanos: u64,
    /// A reply came with no count of its tokens.
    is_unknown: bool,
    /// The attempts that were admitted and not yet charged. This makes admitting and charging
    /// idempotent.
    open: BTreeSet<String>,
}

impl Balance {
    /// Admits an attempt, which counts as `calls` model calls. Gives the reason if it is refused.
    pub(super) fn enter(&mut self, task: TaskId, calls: u64, budget: &Budget) -> Option<String> {
        let refusal = self.exhaustion(budget, self.open.contains(&task.to_string()));
        if refusal.is_none() && self.open.insert(task.to_string()) {
            self.model_calls += calls;
        }
        refusal
    }

    /// Undoes `enter`.
    pub(super) fn leave(&mut self, task: TaskId, calls: u64) {
        if self.open.remove(&task.to_string()) {
            self.model_calls = self.model_calls.saturating_sub(calls);
        }
    }

    pub(super) fn settle(&mut self, task: TaskId, Cost { usage, is_uncounted }: Cost) {
        let usage = usage.unwrap_or_default();
        if self.open.remove(&task.to_string()) {
            self.tokens = self.tokens.saturating_add(usage.tokens());
            self.nanos = self.nanos.saturating_add(usage.nanos);
            self.is_unknown |= is_uncounted;
        }
    }

    /// Why the budget is exhausted, if it is. An attempt that is admitted again after a crash
    /// `is_counted` already, and must not be refused because of its own count.
    fn exhaustion(&self, budget: &Budget, is_counted: bool) -> Option<String> {
        let calls = budget.model_calls.filter(|&most| !is_counted && self.model_calls >= most);
        let tokens = budget.tokens.filter(|&most| self.tokens >= most);
        let usd = budget.usd.filter(|&most| self.nanos >= Usage::nanos_in(most));
        let is_blind = self.is_unknown && (budget.tokens.is_some() || budget.usd.is_some());
        (calls.map(|most| format!("has made its {most} model calls")))
            .or(tokens.map(|most| format!("has used its {most} tokens")))
            .or(usd.map(|most| format!("has spent its ${most}")))
            .or(is_blind
                .then(|| "cannot be kept to its budget, as a model reported no usage".into()))
    }
}
