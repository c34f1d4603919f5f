//! Each run's forks. They hold copies of its data, and its own log does not name them.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoke_engine::RunId;

use super::Ledger;
use crate::base::Error;
use crate::ports::Documents;

pub(crate) struct Forks(Ledger);

impl Forks {
    pub fn new(documents: Arc<dyn Documents>) -> Self {
        Self(Ledger::new(documents))
    }

    pub async fn add(&self, run: RunId, fork: RunId) -> Result<(), Error> {
        self.0.revise(&key(run), |all: &mut BTreeSet<RunId>| _ = all.insert(fork)).await
    }

    pub async fn of(&self, run: RunId) -> Result<BTreeSet<RunId>, Error> {
        self.0.revise(&key(run), |all: &mut BTreeSet<RunId>| all.clone()).await
    }

    pub async fn clear(&self, run: RunId) -> Result<(), Error> {
        self.0.delete(&key(run)).await
    }
}

fn key(run: RunId) -> String {
    format!("forks/{run}")
}
