//! Questions about a run and all the runs under it: evidence and usage.

use std::sync::Arc;

use convoke_engine::{Run, RunId, Usage};
use convoke_plan::Plan;
use convoke_runtime::runs::Runs;
use convoke_runtime::{Error, Identity, Runtime};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

/// Each is `{model_calls, input_tokens, output_tokens, tokens, usd, unpriced_calls}`, and also has
/// `calls_in_doubt` and `estimated_usd` if either is not 0.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Usage")]
pub struct UsageView {
    /// Of the run's own calls.
    pub run: Value,
    /// With those of every run under it.
    pub tree: Value,
}

pub struct Trees {
    pub(super) runs: Runs,
}

impl Trees {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self { runs: runtime.runs(&caller.namespace) }
    }

    /// The artifacts of the whole tree, oldest first.
    pub async fn evidence(&self, id: RunId) -> Result<Vec<Value>, Error> {
        let look = |run: &Run, plan: &Plan| {
            let spawn = run.spawn_artifact().filter(|_| run.id != id);
            spawn.into_iter().chain(run.evidence(plan)).collect::<Vec<_>>()
        };
        let mut all = self.runs.walk(id, false, look).await?.concat();
        all.sort_by_key(|artifact| artifact["at"].as_u64());
        Ok(all)
    }

    pub async fn usage(&self, id: RunId) -> Result<UsageView, Error> {
        let each = self.runs.walk(id, false, |run, _| run.usage()).await?;
        let run = each.first().copied().unwrap_or_default().to_json();
        Ok(UsageView { run, tree: each.into_iter().fold(Usage::default(), Usage::plus).to_json() })
    }
}
