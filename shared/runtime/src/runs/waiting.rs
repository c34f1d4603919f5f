//! Waiting for runs to change. Where this process is the only writer, that takes no work.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Run, RunId};
use futures_util::future::select_all;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::Runs;
use super::cache::Slot;
use crate::base::Error;

/// Listens for the commits of some runs. Add a run before reading it, so that no change is missed.
pub struct Watch {
    runs: Runs,
    /// A slot that is held stays in the cache, where commits find it.
    commits: HashMap<RunId, (Arc<Slot>, watch::Receiver<()>)>,
}

impl Watch {
    pub fn add(&mut self, id: RunId) {
        let slot = self.runs.shared.cache.slot(id);
        self.commits.entry(id).or_insert_with(|| (slot.clone(), slot.commits.subscribe()));
    }

    pub fn remove(&mut self, id: RunId) {
        self.commits.remove(&id);
    }

    /// Ends once one of them may have changed, and else after `left`. The commits of other processes
    /// are polled for, less often the longer it has `waited`.
    pub async fn changed(&mut self, waited: Duration, left: Duration) {
        self.until_changed(waited, left).await;
        self.take_changed();
    }

    /// As `changed`, but the change is left for `take_changed`.
    pub(crate) async fn until_changed(&self, waited: Duration, mut left: Duration) {
        if self.runs.has_other_writers() {
            left = left.min((waited / 8).clamp(Duration::from_millis(100), Duration::from_secs(1)));
        }
        let copies = self.commits.values().map(|(_, commits)| commits.clone());
        let changes = copies.map(|mut commits| Box::pin(async move { commits.changed().await }));
        tokio::select! {
            biased;
            _ = timeout(left, select_all(changes)) => {}
            () = self.runs.drain().until_over() => {}
        }
    }

    /// Those that may have changed since this was last asked.
    pub(crate) fn take_changed(&mut self) -> Vec<RunId> {
        let (polls, all) = (self.runs.has_other_writers(), self.commits.iter_mut());
        all.filter_map(|(&id, (_, it))| {
            (it.borrow_and_update().has_changed() || polls).then_some(id)
        })
        .collect()
    }
}

impl Runs {
    pub fn watch(&self, id: RunId) -> Watch {
        let mut watch = Watch { runs: self.clone(), commits: HashMap::new() };
        watch.add(id);
        watch
    }

    /// Waits until `is_ready` holds or the time is up, and returns whether it held.
    pub async fn wait(
        &self,
        id: RunId,
        longest: Duration,
        mut is_ready: impl FnMut(&Run) -> bool,
    ) -> Result<bool, Error> {
        let (mut watch, started) = (self.watch(id), Instant::now());
        while !self.glance(id, |run, _| is_ready(run)).await? {
            let waited = started.elapsed();
            if waited >= longest || self.drain().is_over() {
                return Ok(false);
            }
            watch.changed(waited, longest - waited).await;
        }
        Ok(true)
    }
}
