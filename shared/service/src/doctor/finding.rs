//! The result of one check.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    Warning,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// What was checked.
    pub check: String,
    pub health: Health,
    /// For people. It names the cure.
    pub detail: String,
}

impl Finding {
    pub(super) fn new(check: impl Into<String>, health: Health, detail: impl Into<String>) -> Self {
        Self { check: check.into(), health, detail: detail.into() }
    }
}
