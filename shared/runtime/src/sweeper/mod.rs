//! The sweeper's handler: it nudges the runs whose wake records are due, and applies retention.

mod last_sweep;
mod relisting;
mod retention;

use std::sync::Arc;

use convoke_engine::Millis;

pub use self::last_sweep::LastSweep;
pub(crate) use self::relisting::Relisting;
pub(crate) use self::retention::Retention;
use crate::base::{Clock, Error};
use crate::ports::{Queues, Signal, Wake};
use crate::runs::{GRACE, HORIZON};

pub struct Sweeper {
    last_sweep: LastSweep,
    queues: Arc<dyn Queues>,
    wake: Arc<dyn Wake>,
    clock: Clock,
    retention: Retention,
    relisting: Relisting,
}

impl Sweeper {
    pub(crate) fn new(
        last_sweep: LastSweep,
        queues: Arc<dyn Queues>,
        wake: Arc<dyn Wake>,
        clock: Clock,
        retention: Retention,
        relisting: Relisting,
    ) -> Self {
        Self { last_sweep, queues, wake, clock, retention, relisting }
    }

    /// Nudges the runs that are due, and removes some that are past their retention. Call it once a minute.
    pub async fn sweep(&self) -> Result<(), Error> {
        self.signal_due(self.clock.now(), Signal::Nudge).await?;
        self.tend_old_runs().await
    }

    async fn tend_old_runs(&self) -> Result<(), Error> {
        let (removed, relisted) =
            tokio::join!(biased; self.retention.apply(), self.relisting.go_on());
        removed.and(relisted)
    }

    /// For a sweeper that is a process of its own: lets the others know that it has swept.
    pub async fn publish_sweep(&self) -> Result<(), Error> {
        self.last_sweep.publish(self.clock.now()).await
    }

    /// For a sweeper that starts with its server: counts as a sweep, so that a health check which
    /// comes before `recover` has finished does not report a sweeper that never ran.
    pub fn note_start(&self) {
        self.last_sweep.note(self.clock.now());
    }

    /// Has every run that is not resting send its effects again. Call it when queues were lost.
    pub async fn recover(&self) -> Result<(), Error> {
        // The margin covers a clock that was set back, and timers of runs that rest.
        self.signal_due(self.clock.now() + GRACE + HORIZON, Signal::Resend).await?;
        // A short-lived server may never reach its first sweep.
        if let Err(error) = self.tend_old_runs().await {
            tracing::warn!(%error, "old runs are left to the next sweep");
        }
        Ok(())
    }

    async fn signal_due(&self, by: Millis, signal: Signal) -> Result<(), Error> {
        let due = self.wake.due(by).await?;
        self.queues.send(due.into_iter().map(|run| signal.clone().to(run)).collect()).await?;
        self.last_sweep.note(self.clock.now());
        Ok(())
    }
}
