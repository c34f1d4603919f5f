//! A migration: release 0.1.0 listed runs without their labels and costs. Each sweep lists a batch of
//! them anew, until all that began before the upgrade have been.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Millis, RunId};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::base::{Clock, Error};
use crate::ports::Index;
use crate::runs::Runs;
use crate::stores::Ledger;

const KEY: &str = "relisting";
const MOST_IN_A_SWEEP: usize = 10_000;
const AT_ONCE: usize = 16;
/// The sweeper function has 55 s.
const TIME_IN_A_SWEEP: Duration = Duration::from_secs(20);

/// The start times of the runs that are left.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Left {
    from: Millis,
    until: Millis,
}

pub(crate) struct Relisting {
    runs: Runs,
    ledger: Arc<Ledger>,
    index: Arc<dyn Index>,
    clock: Clock,
}

impl Relisting {
    pub fn new(runs: Runs, ledger: Arc<Ledger>, index: Arc<dyn Index>, clock: Clock) -> Self {
        Self { runs, ledger, index, clock }
    }

    pub async fn go_on(&self) -> Result<(), Error> {
        let (all, began) = (Left { from: 0, until: self.clock.now() }, Instant::now());
        let left = self.ledger.revise(KEY, |it: &mut Option<Left>| *it.get_or_insert(all)).await?;
        if left.from >= left.until {
            return Ok(());
        }
        let old = self.index.oldest(left.from..left.until, MOST_IN_A_SWEEP).await?;
        let mut from = old.get(MOST_IN_A_SWEEP - 1).map_or(left.until, |(started, _)| *started);
        let mut result = Ok(());
        for group in old.chunks(AT_ONCE) {
            let has_time = began.elapsed() < TIME_IN_A_SWEEP;
            if has_time {
                result =
                    try_join_all(group.iter().map(|&(_, run)| self.relist(run))).await.map(drop);
            }
            if result.is_err() || !has_time {
                from = group.first().map_or(from, |(started, _)| *started);
                break;
            }
        }
        self.index.flush().await?;
        self.ledger.revise(KEY, |it: &mut Option<Left>| *it = Some(Left { from, ..left })).await?;
        result
    }

    async fn relist(&self, run: RunId) -> Result<(), Error> {
        match self.runs.relist(run).await {
            Err(Error::Unreadable(why)) => {
                tracing::warn!(%run, "the totals leave out a run: {why}")
            }
            other => other?,
        }
        Ok(())
    }
}
