//! What hooks and approvers decided.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::state::is_default;

/// One verdict on a task, from a hook or in an approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ruling {
    /// The hook's index in the run's inheritance. `None` for an approval step.
    pub hook: Option<usize>,
    pub verdict: Verdict,
    /// The hook's reason, or the person's comment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
    /// The digest of what the person was shown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: Option<String>,
    /// The arguments that the person changed, with their new values.
    #[serde(default, skip_serializing_if = "is_default")]
    pub edits: Map<String, Value>,
    /// A no that an SDK's agent hears and goes on from, as a flow's does from any.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_feedback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The hook's `when` does not hold.
    Unmatched,
    Allow,
    Deny,
    Ask,
    Approved,
    Denied,
    Expired,
}

impl Ruling {
    pub(crate) fn new(hook: Option<usize>, verdict: Verdict, reason: Option<String>) -> Self {
        Self {
            hook,
            verdict,
            reason,
            by: None,
            digest: None,
            edits: Map::new(),
            is_feedback: false,
        }
    }
}
