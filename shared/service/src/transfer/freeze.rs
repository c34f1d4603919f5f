//! Freezing a run before it is moved, and thawing it once its tree is imported.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::RunId;
use convoke_runtime::base::Clock;
use convoke_runtime::ports::Claims;
use convoke_runtime::runs::Runs;
use convoke_runtime::{Error, Identity, Orchestrator, Runtime, Signal};
use tokio::time::{Instant, sleep};

use super::export::{claimed_calls, recorded};

/// Well inside the time that a gateway gives a request.
pub(super) const LONGEST_REQUEST: Duration = Duration::from_secs(10);
const BETWEEN_CHECKS: Duration = Duration::from_millis(50);

pub struct Freezer {
    runs: Runs,
    claims: Arc<dyn Claims>,
    clock: Clock,
}

impl Freezer {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            runs: runtime.runs(&caller.namespace),
            claims: runtime.claims(),
            clock: runtime.clock(),
        }
    }

    /// Whether the run is now frozen with no call in flight. If not, ask again.
    pub async fn freeze(&self, id: RunId) -> Result<bool, Error> {
        let started = Instant::now();
        loop {
            if let Some(calls) = self.runs.try_to_freeze(id, claimed_calls).await?
                && recorded(&*self.claims, id, calls, self.clock.now()).await?.is_settled
            {
                return Ok(true);
            }
            if started.elapsed() >= LONGEST_REQUEST {
                return Ok(false);
            }
            sleep(BETWEEN_CHECKS + started.elapsed() / 8).await;
        }
    }

    /// Has a frozen run go on, provided that it has `commits` commits with events.
    pub async fn thaw(&self, id: RunId, commits: usize) -> Result<(), Error> {
        let is_over = self.runs.thaw(id, commits).await?;
        // An open run keeps its wake record for now, since others of its tree may still be frozen.
        let signals = [Signal::Resend].into_iter().chain(is_over.then_some(Signal::Nudge));
        Orchestrator::new(self.runs.clone()).orchestrate(id, signals.collect()).await?;
        self.runs.update_thread(id).await
    }
}
