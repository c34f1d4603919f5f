//! The REST API: Conductor's, and Convoke's own additions.

pub(crate) mod controls;
pub(crate) mod costs;
pub(crate) mod definitions;
pub(crate) mod erasures;
pub(crate) mod flows;
pub(crate) mod keys;
pub(crate) mod listing;
mod outcome;
pub(crate) mod releases;
pub(crate) mod runs;
pub(crate) mod search_query;
pub(crate) mod server;
pub(crate) mod starts;
pub(crate) mod threads;
pub(crate) mod transfer;
pub(crate) mod trees;
pub(crate) mod updates;
pub(crate) mod upkeep;
pub(crate) mod webhooks;
pub(crate) mod workers;

use schemars::JsonSchema;
use serde::Serialize;

/// A run's input, or a task's input or output.
type Data = serde_json::Map<String, serde_json::Value>;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "{T}Page")]
pub(crate) struct Hits<T> {
    /// On all pages together.
    pub total_hits: u64,
    pub results: Vec<T>,
}
