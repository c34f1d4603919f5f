//! Loading a run from its log: whole, or without its history.

use convoke_engine::{Run, RunId};

use super::Runs;
use super::journal::Journal;
use super::snapshots::SPACING;
use crate::base::Error;

const PAGE_BYTES: usize = 4 << 20;
/// While a log is read, its history is let go each time that this much has gathered.
const MOST_HELD_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// Its history may be left out. Whoever uses it must look out for a miss: see `Tasks`.
    Present,
    Whole,
}

impl Runs {
    /// The run as it stands now, from what is cached and the commits since.
    pub(super) async fn caught_up(
        &self,
        id: RunId,
        cached: Option<Journal>,
        extent: Extent,
    ) -> Result<Journal, Error> {
        let cached = cached.filter(|it| extent == Extent::Present || it.run.tasks.is_whole());
        let known = cached.as_ref().map_or(0, |it| it.seq);
        let (mut journal, has_more) = match cached {
            None if extent == Extent::Present => Box::pin(self.starting_point(id)).await?,
            cached => (cached.unwrap_or_else(|| Journal::new(id)), true),
        };
        if has_more {
            self.read_on(&mut journal, extent, |_| ()).await?;
        }
        if journal.run.tasks.has_missed() {
            journal = Journal::new(id);
            Box::pin(self.read_on(&mut journal, Extent::Whole, |_| ())).await?;
        }
        if journal.run.start.thread.is_some() {
            Box::pin(self.recall(&mut journal.run)).await?;
        }
        self.check_room(&journal, 0)?;
        if journal.seq > known {
            self.shared.cache.reweigh(&journal);
        }
        Ok(journal)
    }

    /// Most logs fit in one page, and then no snapshot is looked for. It says whether commits may follow.
    async fn starting_point(&self, id: RunId) -> Result<(Journal, bool), Error> {
        let page = self.shared.log.read_page(id, 0, SPACING).await?;
        if page.has_more
            && let Some(journal) = self.shared.snapshots.load(id).await?
        {
            return Ok((journal, true));
        }
        let mut journal = Journal::new(id);
        self.check_room(&journal, page.bodies.iter().map(Vec::len).sum())?;
        page.bodies.iter().try_for_each(|body| journal.fold(body))?;
        Ok((journal, page.has_more))
    }

    /// Folds in the commits that it lacks, until a miss. `last_look` sees history before it is let go.
    async fn read_on(
        &self,
        journal: &mut Journal,
        extent: Extent,
        mut last_look: impl FnMut(&Run),
    ) -> Result<(), Error> {
        let most_held = self.shared.small.map_or(MOST_HELD_BYTES, |it| it.cached_bytes);
        let mut held = 0;
        loop {
            let page = self.shared.log.read_page(journal.run.id, journal.seq, PAGE_BYTES).await?;
            for body in page.bodies {
                if extent == Extent::Present && held >= most_held.min(MOST_HELD_BYTES) {
                    last_look(&journal.run);
                    journal.run = journal.run.without_history();
                    journal.unloaded_bytes += std::mem::take(&mut held);
                }
                self.check_room(journal, body.len())?;
                let folded = journal.fold(&body);
                if journal.run.tasks.has_missed() {
                    return Ok(());
                }
                held += folded.map(|()| body.len())?;
            }
            if !page.has_more {
                return Ok(());
            }
        }
    }

    fn check_room(&self, journal: &Journal, more: usize) -> Result<(), Error> {
        if self.shared.small.is_some_and(|it| journal.loaded_bytes() + more > it.largest_run) {
            let id = journal.run.id;
            return Err(Error::Unavailable(format!("run {id} needs a function with more memory")));
        }
        Ok(())
    }

    /// Shows `look` the run at several times, so that each task has been loaded in its last state.
    pub(super) async fn go_through(
        &self,
        id: RunId,
        mut look: impl FnMut(&Run),
    ) -> Result<(), Error> {
        if self.peek(id, |it| it.run.tasks.is_whole().then(|| look(&it.run))).await?.is_some() {
            return Ok(());
        }
        let mut journal = Journal::new(id);
        self.read_on(&mut journal, Extent::Present, &mut look).await?;
        if journal.run.tasks.has_missed() {
            journal = self.caught_up(id, None, Extent::Whole).await?;
        }
        look(&journal.run);
        Ok(())
    }
}
