//! The parts of audit entries that are a run's data. They are kept by run, and erased with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_engine::RunId;

use super::Ledger;
use crate::base::Error;
use crate::ports::Documents;

type ByEntry = BTreeMap<u64, String>;

pub struct AuditedValues(Ledger);

impl AuditedValues {
    pub(crate) fn new(documents: Arc<dyn Documents>) -> Self {
        Self(Ledger::new(documents))
    }

    pub async fn add(&self, run: RunId, entry: u64, text: &str) -> Result<(), Error> {
        self.0.revise(&key(run), |all: &mut ByEntry| _ = all.insert(entry, text.to_owned())).await
    }

    pub async fn of(&self, run: RunId, entry: u64) -> Result<Option<String>, Error> {
        self.0.revise(&key(run), |all: &mut ByEntry| all.get(&entry).cloned()).await
    }

    pub(crate) async fn clear(&self, run: RunId) -> Result<(), Error> {
        self.0.delete(&key(run)).await
    }
}

fn key(run: RunId) -> String {
    format!("audited/{run}")
}
