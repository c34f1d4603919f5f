//! When the deployment last swept, in this process or in another.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use convoke_engine::Millis;

use crate::base::Error;
use crate::stores::Ledger;

const KEY: &str = "swept";

#[derive(Clone)]
pub struct LastSweep {
    here: Arc<AtomicU64>,
    ledger: Arc<Ledger>,
}

impl LastSweep {
    pub(crate) fn new(ledger: Arc<Ledger>) -> Self {
        Self { here: Arc::default(), ledger }
    }

    pub async fn time(&self) -> Result<Option<Millis>, Error> {
        let elsewhere = self.ledger.revise(KEY, |at: &mut Millis| *at).await?;
        Ok(Some(elsewhere.max(self.here.load(Relaxed))).filter(|&at| at > 0))
    }

    pub(super) fn note(&self, now: Millis) {
        self.here.store(now, Relaxed);
    }

    pub(super) async fn publish(&self, now: Millis) -> Result<(), Error> {
        self.ledger.revise(KEY, |at: &mut Millis| *at = now).await
    }
}
