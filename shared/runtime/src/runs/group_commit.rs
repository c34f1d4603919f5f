//! Commits the results of a run's calls together, if this process has several in hand.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{CallNo, Intent, Outcome, Run, RunId};
use convoke_expr::snug_copy;
use tokio::sync::oneshot;

use super::Runs;
use super::cache::{CallResult, Slot};
use super::journal::Journal;
use super::transaction::Purpose;
use crate::ports::Dispatch;

/// With more calls open than this, racing workers would mostly conflict.
const MOST_OPEN_CALLS: usize = 8;
/// A wrong guess about a run has it loaded again.
const QUICK_TO_LOAD: usize = 32 << 10;
/// How long an outcome waits for those of the calls that began with it, to share their commit.
const LINGER: Duration = Duration::from_millis(1);
/// The same where a commit is a request that is paid for, and each worker makes requests of its own.
const LINGER_ON_AWS: Duration = Duration::from_millis(40);

impl Runs {
    /// Whether workers in many processes would race for the run's log.
    pub(crate) fn is_contended(&self, run: &Run) -> bool {
        run.calls.len() > MOST_OPEN_CALLS && self.has_other_writers()
    }

    /// Commits the result, with any others for the run that this process has in hand. Gives the
    /// calls that follow and have not been sent, or `None` if the transaction may not have finished.
    pub(crate) async fn commit_result(
        &self,
        run: RunId,
        result: Arc<CallResult>,
    ) -> Option<Vec<Dispatch>> {
        let (slot, (taken, mut was_taken)) = (self.shared.cache.slot(run), oneshot::channel());
        let call = result.call;
        slot.reports.lock().push((result, taken));
        slot.reported.notify_one();
        let _turn = slot.reporter.lock().await;
        match was_taken.try_recv() {
            Ok(()) => return Some(Vec::new()),
            Err(oneshot::error::TryRecvError::Closed) => return None,
            Err(oneshot::error::TryRecvError::Empty) => {}
        }
        wait_for_siblings(
            &slot,
            call,
            if self.has_other_writers() { LINGER_ON_AWS } else { LINGER },
        )
        .await;
        let (all, workers): (Vec<_>, Vec<_>) =
            std::mem::take(&mut *slot.reports.lock()).into_iter().unzip();
        let has_all = |it: &Journal| it.run.calls.len() <= all.len() && it.bytes < QUICK_TO_LOAD;
        let is_alone = self.has_other_writers() && self.cached(run, has_all) == Some(true);
        let committed =
            self.transact_keeping_calls(run, Purpose::Report { is_alone }, |decision| {
                for result in &all {
                    let outcome = match &result.outcome {
                        Outcome::Completed(output) => Outcome::Completed(snug_copy(output)),
                        other => other.clone(),
                    };
                    decision.outcome_at_cost(result.call, outcome, result.spent);
                }
                Ok(())
            });
        let ((), calls) = Box::pin(committed).await.ok()?;
        // A worker that is no longer there need not be told.
        workers.into_iter().for_each(|worker| worker.send(()).unwrap_or_default());
        Some(calls)
    }
}

async fn wait_for_siblings(slot: &Slot, call: CallNo, longest: Duration) {
    let Some(together) = open_with(slot, call).await else { return };
    let all_reported = async {
        while slot.reports.lock().len() < together {
            slot.reported.notified().await;
        }
    };
    tokio::time::timeout(longest, all_reported).await.unwrap_or_default();
}

/// How many open calls began when `call` did. `None` if many are open, as in a wide FORK_JOIN,
/// whose outcomes are batched without waiting.
async fn open_with(slot: &Slot, call: CallNo) -> Option<usize> {
    let journal = slot.journal.lock().await;
    let calls =
        Some(&journal.as_ref()?.run.calls).filter(|calls| calls.len() <= MOST_OPEN_CALLS)?;
    let since = calls.get(&call)?.since;
    let outside = calls.values().filter(|it| matches!(it.intent, Intent::Perform | Intent::Send));
    Some(outside.filter(|it| it.since == since).count())
}
