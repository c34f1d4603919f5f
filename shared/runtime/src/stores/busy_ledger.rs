//! Documents that any number of processes change at once: budgets, permits and counters. No change
//! fails or waits because of another.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ledger::{Ledger, Revisable};
use crate::base::{Error, decode, encode};
use crate::ports::{Amended, Amendments};

/// Whoever adds a change at a multiple of this folds the list into the document.
const FOLD_EVERY: usize = 8;
/// DynamoDB's expressions are short.
const MOST_FOLDED: usize = 200;

pub trait Amendable: Revisable + Clone + PartialEq {
    /// It is stored, so add to it but never change a meaning.
    type Change: Change<Self> + Serialize + DeserializeOwned + Send + Sync;
}

/// It must depend on nothing but itself and the document, and be harmless if it is applied twice.
pub trait Change<D> {
    type Answer: Send;

    fn apply(&self, to: &mut D) -> Self::Answer;
}

pub struct BusyLedger {
    ledger: Arc<Ledger>,
    amendments: Option<Arc<dyn Amendments>>,
}

impl BusyLedger {
    pub(crate) fn new(ledger: Arc<Ledger>, amendments: Option<Arc<dyn Amendments>>) -> Self {
        Self { ledger, amendments }
    }

    pub async fn read<D: Amendable>(&self, key: &str) -> Result<D, Error> {
        let Some(amendments) = &self.amendments else {
            return self.ledger.revise(key, |it: &mut D| it.clone()).await;
        };
        let found = amendments.amended(key).await?;
        found.map_or_else(|| Ok(D::default()), |it| after(&it, it.changes.len()))
    }

    pub async fn change<D: Amendable, C>(&self, key: &str, change: C) -> Result<C::Answer, Error>
    where
        C: Change<D> + Clone + Into<D::Change> + Sync,
    {
        match &self.amendments {
            Some(amendments) => Box::pin(self.amend(&**amendments, key, change)).await,
            None => self.ledger.revise(key, |it| change.apply(it)).await,
        }
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<(), Error> {
        self.ledger.delete(key).await
    }

    async fn amend<D: Amendable, C>(
        &self,
        amendments: &dyn Amendments,
        key: &str,
        change: C,
    ) -> Result<C::Answer, Error>
    where
        C: Change<D> + Clone + Into<D::Change> + Sync,
    {
        let (first, stored) = (encode(&D::default())?, encode(&change.clone().into())?);
        loop {
            // Those that wait for room ask again and again, and must cost no write.
            let mut document: D = self.read(key).await?;
            let (before, answer) = (document.clone(), change.apply(&mut document));
            if document == before {
                return Ok(answer);
            }
            let Some(amended) = amendments.amend(key, first.clone(), stored.clone()).await? else {
                continue;
            };
            let count = amended.changes.len();
            if count.is_multiple_of(FOLD_EVERY) {
                let folded = count.min(MOST_FOLDED);
                let body = encode(&after::<D>(&amended, folded)?)?;
                if let Err(error) =
                    amendments.fold(key, amended.document.version, folded, body).await
                {
                    tracing::warn!(key, %error, "a document's changes are left to a later writer");
                }
            }
            return Ok(change.apply(&mut after(&amended, count.saturating_sub(1))?));
        }
    }
}

/// The document after so many of its changes.
fn after<D: Amendable>(amended: &Amended, changes: usize) -> Result<D, Error> {
    let mut document = decode("the ledger", &amended.document.body)?;
    for change in amended.changes.iter().take(changes) {
        decode::<D::Change>("the ledger", change)?.apply(&mut document);
    }
    Ok(document)
}
