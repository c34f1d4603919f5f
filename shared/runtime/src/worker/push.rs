//! Pushing a run's status to an A2A subscriber.

use convoke_calls::Call;
use convoke_calls::webhook::Webhook;
use convoke_engine::Namespace;
use convoke_engine::{Outcome, RunId, TaskId};

use super::outside::{Origin, Outside};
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
        namespace: &Namespace,
        run: RunId,
        subscriber: &str,
    ) -> Result<Outcome, Error> {
        let Some((config, is_public_only, sight)) = self.pushes.get(run, subscriber).await? else {
            return Ok(Outcome::Unchanged);
        };
        let runs = self.runs.within(namespace);
        let Some(task) = runs.find(run, |run, _| a2a::task(run, sight, Some(0))).await? else {
            return Ok(Outcome::Unchanged);
        };
        let (headers, body) =
            (config.headers().map(|(name, it)| (name.to_owned(), it)), config.body(task));
        let origin =
            Origin::of_post(namespace, TaskId { run, task: 0 }, hash(body.to_string().as_bytes()));
        let (url, headers) = (config.url.clone(), headers.collect());
        let call = Webhook { url, headers, body, is_callers: true, is_public_only };
        Ok(match self.outside.post(Call::Webhook(call), origin).await {
            Outcome::Completed(_) => Outcome::Unchanged,
            failed => failed,
        })
    }
}
