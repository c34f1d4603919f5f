//! Loading runs.

use std::sync::Arc;

use convoke_engine::{Run, RunId};
use convoke_plan::Plan;
use tokio::sync::futures::Notified;

use super::Runs;
use super::cache::Slot;
use super::journal::Journal;
use crate::base::Error;

/// Keeps a run in the cache, so that a kill in this process reaches its holder.
pub(crate) struct KillWatch(Arc<Slot>);

impl KillWatch {
    pub fn killed(&self) -> Notified<'_> {
        self.0.killed.notified()
    }
}

impl Runs {
    /// The run as it stands now, from what is cached and the commits since.
    pub(super) async fn caught_up(
        &self,
        id: RunId,
        cached: Option<Journal>,
    ) -> Result<Journal, Error> {
        let mut journal = cached.unwrap_or_else(|| Journal::new(id));
        let known = journal.seq;
        journal.catch_up(&*self.shared.log).await?;
        if journal.run.start.thread.is_some() {
            Box::pin(self.recall(&mut journal.run)).await?;
        }
        if journal.seq > known {
            self.shared.cache.reweigh(&journal);
        }
        Ok(journal)
    }

    /// Looks at a run's present state, and its plan.
    pub async fn read<T>(
        &self,
        id: RunId,
        look: impl FnOnce(&Run, &Plan) -> T,
    ) -> Result<T, Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let journal = self.caught_up(id, cached.take()).await?;
        let run = self.visible(cached.insert(journal))?;
        Ok(look(run, &*self.shared.catalog.plan_of(&run.start).await?))
    }

    /// As `read`, but a run that does not exist gives `None`.
    pub async fn find<T>(
        &self,
        id: RunId,
        look: impl FnOnce(&Run, &Plan) -> T,
    ) -> Result<Option<T>, Error> {
        match self.read(id, look).await {
            Err(Error::NotFound(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    /// As `find`, but a frozen run gives `None` too, since this deployment must do no work for it.
    pub async fn find_unfrozen<T>(
        &self,
        id: RunId,
        look: impl FnOnce(&Run, &Plan) -> T,
    ) -> Result<Option<T>, Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let journal = self.caught_up(id, cached.take()).await?;
        let journal = cached.insert(journal);
        match self.visible(journal) {
            Ok(run) if !journal.is_frozen => {
                Ok(Some(look(run, &*self.shared.catalog.plan_of(&run.start).await?)))
            }
            _ => Ok(None),
        }
    }

    /// Reads a journal without checking the run's namespace, or that the run exists.
    pub(crate) async fn peek<T>(
        &self,
        id: RunId,
        look: impl FnOnce(&Journal) -> T,
    ) -> Result<T, Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let journal = self.caught_up(id, cached.take()).await?;
        Ok(look(cached.insert(journal)))
    }

    /// Reads this process's cached journal of a run, unless that is locked. It loads nothing.
    pub fn cached<T>(&self, id: RunId, look: impl FnOnce(&Journal) -> T) -> Option<T> {
        let slot = self.shared.cache.slot(id);
        let cached = slot.journal.try_lock().ok()?;
        cached.as_ref().filter(|journal| !journal.exists() || self.sees(&journal.run)).map(look)
    }

    /// The run's commits as they are stored, from number `from` on.
    pub async fn stored_commits(&self, id: RunId, from: u64) -> Result<Vec<Vec<u8>>, Error> {
        self.read(id, |_, _| ()).await?;
        Ok(self.shared.log.read(id, from).await?)
    }

    pub(crate) fn watch_for_kill(&self, id: RunId) -> KillWatch {
        KillWatch(self.shared.cache.slot(id))
    }

    /// Whether other processes may commit, so that their commits must be polled for.
    pub(crate) fn has_other_writers(&self) -> bool {
        !self.shared.log.has_one_writer()
    }
}
