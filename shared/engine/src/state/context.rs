//! Who started a tree of runs, and the labels that they gave it.

use convoke_calls::Namespace;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
