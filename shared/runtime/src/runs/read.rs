//! Looking at runs.

use std::sync::Arc;

use convoke_engine::{Run, RunId};
use convoke_plan::Plan;
use tokio::sync::futures::Notified;

use super::Runs;
use super::cache::Slot;
use super::journal::Journal;
use super::loading::Extent;
use crate::base::{Error, if_found};
use crate::ports::LogPage;

/// Keeps a run in the cache, so that a kill in this process reaches its holder.
pub(crate) struct KillWatch(Arc<Slot>);

impl KillWatch {
    pub fn killed(&self) -> Notified<'_> {
        self.0.killed.notified()
    }
}

impl Runs {
    /// Looks at a run's present state, and its plan.
    pub async fn read<T>(
        &self,
        id: RunId,
        look: impl FnOnce(&Run, &Plan) -> T,
    ) -> Result<T, Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let journal = self.caught_up(id, cached.take(), Extent::Whole).await?;
        let run = self.visible(cached.insert(journal))?;
        Ok(look(run, &*self.shared.catalog.plan_of(&run.start).await?))
    }

    /// As `read`, but a run that does not exist gives `None`.
    pub async fn find<T>(
        &self,
        id: RunId,
        look: impl FnOnce(&Run, &Plan) -> T,
    ) -> Result<Option<T>, Error> {
        if_found(self.read(id, look).await)
    }

    /// As `read`, but a long run's history is loaded only if `look` asks for it, which then runs again.
    /// It must take a task's output from `Run::output_of`, unless that task is no loop.
    pub async fn glance<T>(
        &self,
        id: RunId,
        mut look: impl FnMut(&Run, &Plan) -> T,
    ) -> Result<T, Error> {
        self.glance_at_journal(id, |it, plan| look(&it.run, plan)).await
    }

    /// As `glance`, but a run that does not exist gives `None`.
    pub async fn try_glance<T>(
        &self,
        id: RunId,
        look: impl FnMut(&Run, &Plan) -> T,
    ) -> Result<Option<T>, Error> {
        if_found(self.glance(id, look).await)
    }

    /// As `try_glance`, but a frozen run gives `None` too, since this deployment must do no work for it.
    pub async fn find_unfrozen<T>(
        &self,
        id: RunId,
        mut look: impl FnMut(&Run, &Plan) -> T,
    ) -> Result<Option<T>, Error> {
        let look = |it: &Journal, plan: &Plan| (!it.is_frozen).then(|| look(&it.run, plan));
        Ok(if_found(self.glance_at_journal(id, look).await)?.flatten())
    }

    async fn glance_at_journal<T>(
        &self,
        id: RunId,
        mut look: impl FnMut(&Journal, &Plan) -> T,
    ) -> Result<T, Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let journal = self.caught_up(id, cached.take(), Extent::Present).await?;
        let journal = cached.insert(journal);
        let plan = self.shared.catalog.plan_of(&self.visible(journal)?.start).await?;
        self.look_at(journal, |it| look(it, &plan)).await
    }

    /// As `glance`, but it checks neither the run's namespace, nor that the run exists.
    pub(crate) async fn peek<T>(
        &self,
        id: RunId,
        look: impl FnMut(&Journal) -> T,
    ) -> Result<T, Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let journal = self.caught_up(id, cached.take(), Extent::Present).await?;
        self.look_at(cached.insert(journal), look).await
    }

    /// After a miss, it loads the whole run and looks again.
    pub(super) async fn look_at<T>(
        &self,
        journal: &mut Journal,
        mut look: impl FnMut(&Journal) -> T,
    ) -> Result<T, Error> {
        if let Some(seen) = Some(look(journal)).filter(|_| !journal.run.tasks.has_missed()) {
            return Ok(seen);
        }
        *journal = Box::pin(self.caught_up(journal.run.id, None, Extent::Whole)).await?;
        Ok(look(journal))
    }

    /// Reads this process's cached journal of a run, unless that is locked. It loads nothing.
    pub fn cached<T>(&self, id: RunId, look: impl FnOnce(&Journal) -> T) -> Option<T> {
        let slot = self.shared.cache.slot(id);
        let cached = slot.journal.try_lock().ok()?;
        let journal = cached.as_ref().filter(|it| !it.exists() || self.sees(&it.run))?;
        Some(look(journal)).filter(|_| !journal.run.tasks.has_missed())
    }

    /// A page of the run's commits as they are stored, from number `from` on.
    pub async fn stored_commits(
        &self,
        id: RunId,
        from: u64,
        most_bytes: usize,
    ) -> Result<LogPage, Error> {
        self.glance(id, |_, _| ()).await?;
        Ok(self.shared.log.read_page(id, from, most_bytes).await?)
    }

    pub(crate) fn watch_for_kill(&self, id: RunId) -> KillWatch {
        KillWatch(self.shared.cache.slot(id))
    }

    /// Whether other processes may commit, so that their commits must be polled for.
    pub(crate) fn has_other_writers(&self) -> bool {
        !self.shared.log.has_one_writer()
    }
}
