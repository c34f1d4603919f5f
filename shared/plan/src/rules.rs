//! What governs a run and every run under it. A child's first event stores the hooks that it
//! inherits, so add to these types, but never change a meaning.

use std::collections::BTreeMap;

use convoke_expr::Template;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Millis;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    pub budget: Budget,
    /// How many levels of runs there may be below this one.
    pub max_depth: Option<u32>,
    pub hooks: Vec<Hook>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_calls: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Millis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub phase: Phase,
    pub on: Act,
    /// A jq condition. Without one, the hook applies to every such act.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<String>,
    pub judge: Judge,
    /// Why it denies, or what it asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default)]
    pub approval: Approval,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Before,
    After,
}

/// What a hook watches. A tool that starts a child is both a `tool_call` and a `spawn`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    ModelCall,
    ToolCall,
    Spawn,
    /// Any other task that reaches outside.
    Task,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Judge {
    Allow,
    Deny,
    Ask,
    Http(Endpoint),
}

/// Who may say yes, and for how long.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    /// Actors and groups. With none, anyone who may approve at all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Millis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notify: Option<Endpoint>,
    /// Whether the run's own actor may approve.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_self: bool,
    /// The arguments that an approver may change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub editable: Vec<String>,
}

/// A URL to post to. Its text may hold `{{secrets.NAME}}`, and no other reference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    pub url: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl Endpoint {
    /// Resolves to `{url, headers}`.
    pub fn template(&self) -> Template {
        Template::parse_flow(&json!({ "url": self.url, "headers": self.headers }))
    }
}
