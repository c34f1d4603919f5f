//! What calls have cost, in the groups that totals are kept for.

use std::collections::BTreeMap;

use convoke_engine::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// In UTC, since the Unix epoch.
    pub day: u64,
    pub group: CostGroup,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CostGroup {
    /// That of the run which made the calls.
    pub workflow: String,
    pub model: Option<String>,
    /// Those of the run's labels that `[cost]` named when it started.
    pub labels: BTreeMap<String, String>,
}

/// Whether a label is this value, or a list that holds it.
pub fn has_label(label: &str, value: &str) -> bool {
    let is_it = |item: &Value| {
        item.as_str().map_or_else(|| item.to_string().as_str() == value, |it| it == value)
    };
    label == value
        || serde_json::from_str::<Vec<Value>>(label).is_ok_and(|all| all.iter().any(is_it))
}

impl Cost {
    /// `None` if it does not have that label.
    pub fn without_label(mut self, key: &str, value: &str) -> Option<Self> {
        has_label(&self.group.labels.remove(key)?, value).then_some(self)
    }

    /// What a run's `costs` have beyond those of them that were `counted`. A run has one
    /// cost for each day and model.
    pub fn uncounted(costs: &[Self], counted: &[Self]) -> Vec<Self> {
        let before =
            BTreeMap::from_iter(counted.iter().map(|it| ((it.day, &it.group.model), it.usage)));
        let rest = |cost: &Self| {
            let counted = before.get(&(cost.day, &cost.group.model)).copied();
            let usage = cost.usage.minus(counted.unwrap_or_default());
            (usage != Usage::default()).then(|| Self { usage, ..cost.clone() })
        };
        costs.iter().filter_map(rest).collect()
    }
}
