//! Removing the trees that ended long ago, a batch in each sweep.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Millis, Run, RunId};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::base::{Clock, Error};
use crate::config::Settings;
use crate::limits::Budgets;
use crate::ports::Index;
use crate::runs::{Journal, Reach, Runs};
use crate::stores::Ledger;

const KEY: &str = "retention";
const MOST_IN_A_SWEEP: usize = 2_000;
const AT_ONCE: usize = 16;
/// The sweeper function has 55 s.
const TIME_IN_A_SWEEP: Duration = Duration::from_secs(30);
/// The longest pause between passes. They pause because each reloads the old runs that are still
/// open.
const LONGEST_PAUSE: Millis = 3_600_000;

/// A pass goes through the old runs by start time, so runs that must be kept do not block the rest.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Pass {
    /// The start time that it has come to, or 0 between passes.
    from: Millis,
    last_ended: Millis,
}

pub(crate) struct Retention {
    runs: Runs,
    budgets: Budgets,
    ledger: Arc<Ledger>,
    index: Arc<dyn Index>,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Retention {
    pub fn new(
        runs: Runs,
        budgets: Budgets,
        ledger: Arc<Ledger>,
        index: Arc<dyn Index>,
        settings: Arc<Settings>,
        clock: Clock,
    ) -> Self {
        Self { runs, budgets, ledger, index, settings, clock }
    }

    pub async fn apply(&self) -> Result<(), Error> {
        let Some(kept) = self.settings.retention else { return Ok(()) };
        let (now, deadline) = (self.clock.now(), Instant::now() + TIME_IN_A_SWEEP);
        let pass = self.ledger.revise(KEY, |pass: &mut Pass| pass.clone()).await?;
        if pass.from == 0 && now < pass.last_ended + LONGEST_PAUSE.min(kept / 24) {
            return Ok(());
        }
        let cutoff = now.saturating_sub(kept);
        let old = self.index.oldest(pass.from..cutoff, MOST_IN_A_SWEEP).await?;
        for group in old.chunks(AT_ONCE) {
            if Instant::now() >= deadline {
                return Ok(());
            }
            // Move the cursor first, so that a tree which takes too long cannot block every sweep.
            let from = group.last().map_or(0, |(started, _)| started + 1);
            self.ledger.revise(KEY, |pass: &mut Pass| pass.from = from).await?;
            let expire = async |&(_, run): &(Millis, RunId)| {
                if let Err(error) = self.expire_tree(run, cutoff, deadline).await {
                    tracing::warn!(%run, %error, "a tree is kept past its time");
                }
            };
            join_all(group.iter().map(expire)).await;
        }
        if old.len() < MOST_IN_A_SWEEP {
            let end = |pass: &mut Pass| *pass = Pass { from: 0, last_ended: now };
            self.ledger.revise(KEY, end).await?;
        }
        Ok(())
    }

    /// Erases from the top down, so that an interruption leaves only whole subtrees. A successor is
    /// a tree of its own, or a chain that goes on would never expire.
    async fn expire_tree(
        &self,
        root: RunId,
        cutoff: Millis,
        deadline: Instant,
    ) -> Result<(), Error> {
        let is_old = |run: &Run| run.is_over() && run.updated < cutoff;
        let look = |it: &Journal| {
            (it.exists() && is_old(&it.run))
                .then_some(it.run.start.origin.filter(|_| !it.run.start.is_successor))
        };
        let Some(origin) = self.runs.peek(root, look).await? else { return Ok(()) };
        if let Some(origin) = origin
            && self.runs.peek(origin.run, Journal::exists).await?
        {
            return Ok(());
        }
        let reach = Reach { started: true, ..Reach::AWAITED };
        let tree = match self.runs.descent(root, reach, |it| is_old(&it.run)).await {
            // The run has just been removed with the tree that it belongs to.
            Err(Error::NotFound(_)) => return Ok(()),
            other => other?,
        };
        if !tree.levels.iter().flatten().all(|(_, is_old)| *is_old) {
            return Ok(());
        }
        self.runs.note_survivors(&tree).await?;
        for &(id, _) in tree.levels.iter().flatten() {
            match self.runs.erase_if(id, false, |journal| is_old(&journal.run)).await {
                Ok(true) | Err(Error::NotFound(_)) if Instant::now() < deadline => {}
                // The conflict is with an open turn of its thread.
                Ok(_) | Err(Error::NotFound(_) | Error::Conflict(_)) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        self.budgets.close(&tree.accounts).await
    }
}
