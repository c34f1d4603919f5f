//! Budgets and hooks as they are written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Duration, Number, Text};
use crate::Act;

/// What the run and every run under it may spend together.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub usd: Option<Number<f64>>,
    pub tokens: Option<Number<u64>>,
    pub model_calls: Option<Number<u64>>,
    pub time: Option<Duration>,
}

/// Needs one of `before` and `after`, and one of `then` and `http`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub before: Option<Act>,
    pub after: Option<Act>,
    /// A jq condition. Without one, the hook always applies.
    pub when: Option<Text>,
    pub then: Option<Verdict>,
    /// Answers `{"decision": "allow"}`, `"deny"` or `"ask"`.
    pub http: Option<Endpoint>,
    /// Why it denies, or what it asks.
    pub reason: Option<Text>,
    /// Actors and groups. By default, anyone with the scope `approve`.
    #[serde(default)]
    pub approvers: Vec<String>,
    pub expires: Option<Duration>,
    pub notify: Option<Endpoint>,
    /// Whether the run's own actor may approve.
    #[serde(default)]
    pub allow_self: bool,
    /// The arguments that an approver may change.
    #[serde(default)]
    pub editable: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Deny,
    Ask,
}

/// A URL that gets a JSON post. It and its headers may hold `{{secrets.NAME}}`.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "must be a URL, or `url` with `headers`")]
pub enum Endpoint {
    Url(String),
    WithHeaders {
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, Text>,
    },
}

/// The same settings under a Conductor definition's `metadata`.
#[derive(Deserialize)]
pub struct Metadata {
    pub budget: Option<Budget>,
    pub max_depth: Option<Number<u32>>,
    #[serde(default)]
    pub hooks: Vec<Hook>,
}
