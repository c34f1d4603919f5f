//! Telling an A2A subscriber how a run stands.

use convoke_engine::{Outcome, RunId, TaskId};
use serde_json::{Value, json};

use super::outside::{Outside, post_request};
use crate::base::{Error, hash};
use crate::runs::Runs;
use crate::stores::PushConfigs;
use crate::views::a2a;

pub(crate) struct Pusher {
    runs: Runs,
    pushes: PushConfigs,
    outside: Outside,
}

impl Pusher {
    pub fn new(runs: Runs, pushes: PushConfigs, outside: Outside) -> Self {
        Self { runs, pushes, outside }
    }

    /// Does nothing if the configuration or the run is gone.
    pub(super) async fn push(
        &self,
        namespace: &str,
        run: RunId,
        subscriber: &str,
    ) -> Result<Outcome, Error> {
        let Some((config, public_only)) = self.pushes.get(run, subscriber).await? else {
            return Ok(Outcome::Unchanged);
        };
        let runs = self.runs.within(namespace);
        let Some(task) = runs.find(run, |run, plan| a2a::task(run, plan, Some(0))).await? else {
            return Ok(Outcome::Unchanged);
        };
        let input = json!({
            "url": config.url,
            "headers": config.headers().collect::<Value>(),
            "body": config.body(task),
            "publicOnly": public_only,
        });
        let key = hash(input["body"].to_string().as_bytes());
        let request = post_request(input, TaskId { run, task: 0 }, key);
        Ok(match self.outside.call(namespace, request).await {
            Outcome::Completed(_) => Outcome::Unchanged,
            failed => failed,
        })
    }
}
