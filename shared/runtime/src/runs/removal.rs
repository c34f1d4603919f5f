//! Erasing runs, and clearing the wake records of those that need none.

use convoke_engine::{Run, RunId};

use super::Runs;
use super::journal::{Commit, Journal};
use super::loading::Extent;
use super::wake::GRACE;
use crate::base::Error;
use crate::ports::Written;
use crate::views::summary;

impl Runs {
    /// Erases the run if `may_erase` and no other writer comes first, and says whether it did.
    /// With `all_turns`, the rest of its thread is to follow, so that need not forget it first.
    pub async fn erase_if(
        &self,
        id: RunId,
        all_turns: bool,
        may_erase: impl Fn(&Journal) -> bool,
    ) -> Result<bool, Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let mut journal = self.caught_up(id, cached.take(), Extent::Present).await?;
        let (log, now) = (&*self.shared.log, self.shared.clock.now());
        self.visible(&journal)?;
        let look = |it: &Journal| {
            (may_erase(it), (!it.run.spending.is_empty()).then(|| summary(&it.run, it.seq)))
        };
        let (may, last_summary) = self.look_at(&mut journal, look).await?;
        if !may {
            return Ok(false);
        }
        if !all_turns {
            self.forget_turn(&journal.run).await?;
        }
        // Its last summary may not have been stored, and its costs must be in the totals.
        if let Some(last_summary) = last_summary {
            self.shared.index.put(last_summary).await?;
            self.shared.index.flush().await?;
        }
        if journal.append(log, Commit::tombstone(now), now + GRACE).await? == Written::Conflict {
            return Ok(false);
        }
        // Frees its footprint, and ends the waits for it.
        self.shared.cache.reweigh(&journal);
        slot.commits.send_replace(());
        // If this is interrupted, the wake record remains, so the sweeper finishes it.
        self.erase(&journal.run, journal.seq).await?;
        self.shared.wake.set(id, journal.seq, None).await?;
        Ok(true)
    }

    /// The log goes last, since it tells what else there is.
    async fn erase(&self, run: &Run, until: u64) -> Result<(), Error> {
        let (id, shared) = (run.id, &*self.shared);
        self.erase_from_thread(run).await?;
        shared.pushes.clear(id).await?;
        shared.mcp_sessions.clear(id).await?;
        shared.audited_values.clear(id).await?;
        shared.forks.clear(id).await?;
        shared.snapshots.clear(id).await?;
        shared.sender.erase(run).await?;
        if let Some(relay) = &shared.relay {
            relay.erase(id).await?;
        }
        shared.log.erase(id, until).await?;
        Ok(shared.index.remove(id).await?)
    }

    /// Clears the wake record of a run that was removed, or whose start never committed.
    pub(crate) async fn forget_absent(&self, id: RunId) -> Result<(), Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let mut journal = self.caught_up(id, cached.take(), Extent::Present).await?;
        let (log, now) = (&*self.shared.log, self.shared.clock.now());
        // The empty commit fences off a start that is still on its way.
        if journal.exists()
            || journal.append(log, Commit::new(now, &[], true), now).await? == Written::Conflict
        {
            return Ok(());
        }
        if journal.is_removed {
            self.erase(&journal.run, journal.seq).await?;
        }
        Ok(self.shared.wake.set(id, journal.seq, None).await?)
    }

    /// Clears the wake record that an interrupted freeze left.
    pub(crate) async fn forget_frozen(&self, id: RunId) -> Result<(), Error> {
        let journal = self.caught_up(id, None, Extent::Present).await?;
        if journal.is_frozen {
            self.shared.wake.set(id, journal.seq, None).await?;
        }
        Ok(())
    }

    /// Clears the wake record of a child whose ending, after `seq` commits, its parent has logged.
    pub(crate) async fn forget_ended(&self, child: RunId, seq: u64) -> Result<(), Error> {
        Ok(self.shared.wake.set(child, seq, None).await?)
    }
}
