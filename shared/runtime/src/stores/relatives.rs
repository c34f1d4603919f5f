//! The runs that hold copies of a run's data, and that its log does not name.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoke_engine::RunId;

use super::Ledger;
use crate::base::Error;
use crate::ports::Documents;

pub(crate) struct Relatives {
    ledger: Ledger,
    kind: &'static str,
}

impl Relatives {
    pub fn forks(documents: Arc<dyn Documents>) -> Self {
        Self { ledger: Ledger::new(documents), kind: "forks" }
    }

    /// Those that live on after a run was removed, and its log with it, and removed ones that have such.
    pub fn survivors(documents: Arc<dyn Documents>) -> Self {
        Self { ledger: Ledger::new(documents), kind: "survivors" }
    }

    pub async fn add(&self, run: RunId, others: &[RunId]) -> Result<(), Error> {
        self.ledger.revise(&self.key(run), |all: &mut BTreeSet<RunId>| all.extend(others)).await
    }

    pub async fn of(&self, run: RunId) -> Result<BTreeSet<RunId>, Error> {
        self.ledger.revise(&self.key(run), |all: &mut BTreeSet<RunId>| all.clone()).await
    }

    pub async fn clear(&self, run: RunId) -> Result<(), Error> {
        self.ledger.delete(&self.key(run)).await
    }

    fn key(&self, run: RunId) -> String {
        format!("{}/{run}", self.kind)
    }
}
