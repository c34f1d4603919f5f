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

use convoke_runtime::ports::Comparison;
use schemars::JsonSchema;
use serde::Serialize;

/// A run's input, or a task's input or output.
type Data = serde_json::Map<String, serde_json::Value>;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "{T}Page")]
pub(crate) struct Hits<T> {
    /// On all pages together, without the runs that are `unsearched`.
    total_hits: u64,
    results: Vec<T>,
    /// Set if a search on AWS stopped early. After the last page of `totalHits`, add this term to
    /// the query and page from 0 again.
    #[serde(skip_serializing_if = "Option::is_none")]
    unsearched: Option<String>,
}

impl<T> Hits<T> {
    pub fn new(total_hits: u64, rest: Option<Comparison>, results: Vec<T>) -> Self {
        let unsearched = match rest {
            Some(Comparison::Above(time)) => Some(format!("startTime > {time}")),
            Some(Comparison::Below(time)) => Some(format!("startTime < {time}")),
            _ => None,
        };
        Self { total_hits, results, unsearched }
    }
}
