//! Who started a tree of runs, and the labels that they gave it.

use std::collections::BTreeMap;

use convoke_calls::Namespace;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const LONGEST_KEY: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunContext {
    /// The name of the root run's workflow, unless the caller gave another.
    pub workload: Value,
    pub actor: String,
    pub namespace: Namespace,
    #[serde(flatten)]
    pub labels: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub organization: Option<String>,
}

impl RunContext {
    /// What searches and totals go by: each value as text, and a nested one under `outer.inner`.
    pub fn as_labels(&self) -> BTreeMap<String, String> {
        let mut flat = BTreeMap::from([("actor".to_owned(), self.actor.clone())]);
        flat.extend(self.organization.clone().map(|it| ("organization".to_owned(), it)));
        flatten("workload".to_owned(), &self.workload, &mut flat);
        self.labels.iter().for_each(|(key, value)| flatten(key.clone(), value, &mut flat));
        flat
    }
}

fn flatten(key: String, value: &Value, into: &mut BTreeMap<String, String>) {
    match value {
        // Every field under a long key would repeat it.
        _ if key.len() > LONGEST_KEY => {}
        Value::Null => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(inner, value)| flatten(format!("{key}.{inner}"), value, into));
        }
        Value::String(text) => drop(into.insert(key, text.clone())),
        other => drop(into.insert(key, other.to_string())),
    }
}
