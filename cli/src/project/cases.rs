//! The cases of a `*.test.yaml` file, as they are written.

use std::collections::BTreeMap;
use std::path::Path;

use convoke_runtime::{Problem, read_yaml_list};
use convoke_tasks::ModelScript;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::read_text;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub name: String,
    /// By default, the one that no other calls.
    pub flow: Option<String>,
    #[serde(default)]
    pub input: Map<String, Value>,
    #[serde(default)]
    pub context: Map<String, Value>,
    /// By default, those of offline.json.
    pub replies: Option<ModelScript>,
    /// Over those of offline.json.
    #[serde(default)]
    pub stubs: Map<String, Value>,
    #[serde(default)]
    pub approvals: BTreeMap<String, Choice>,
    #[serde(default)]
    pub expect: Expectation,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "must be approve, deny, expire or {set: {KEY: VALUE}}"
)]
pub enum Choice {
    Plain(Verdict),
    Edited { set: Map<String, Value> },
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Approve,
    Deny,
    Expire,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectation {
    /// A run's status, or its outcome. By default, `completed`.
    pub status: Option<String>,
    pub output: Option<Value>,
    /// Text that occurs in the reason why the run did not complete.
    pub error: Option<String>,
    pub calls: BTreeMap<String, usize>,
}

/// An error has a line for each problem.
pub fn read_cases(file: &Path, most_bytes: usize) -> Result<Vec<Case>, String> {
    let describe = |problem: Problem| {
        let at = problem.at.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        format!("{}{at}: {}", file.display(), Problem { at: None, ..problem })
    };
    read_yaml_list(&read_text(file, most_bytes)?, "cases")
        .map_err(|problems| Vec::from_iter(problems.0.into_iter().map(describe)).join("\n"))
}
