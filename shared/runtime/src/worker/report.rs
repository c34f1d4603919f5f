//! A worker commits its call's result itself, which saves a write, a message and a function.
//! The queue is for when that fails, or when many processes would race for the run's log.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::RunId;

use super::claimed::{ClaimedCalls, Lease};
use crate::base::Error;
use crate::ports::{Dispatch, Queues, Signal};
use crate::runs::{CallResult, Runs};

/// How long an outcome may wait for its transaction before it is recorded with its claim as well.
const LONGEST_UNRECORDED: Duration = Duration::from_millis(250);

/// A result to report, and the claim on its call if the result is not recorded there yet.
pub(super) struct Done {
    pub result: Arc<CallResult>,
    pub lease: Option<Box<Lease>>,
}

pub(crate) struct Reporter {
    runs: Runs,
    queues: Arc<dyn Queues>,
    claimed: Arc<ClaimedCalls>,
}

impl Reporter {
    pub fn new(runs: Runs, queues: Arc<dyn Queues>, claimed: Arc<ClaimedCalls>) -> Self {
        Self { runs, queues, claimed }
    }

    /// Gives the calls that follow, and that have not been sent.
    pub(super) async fn report(
        &self,
        run: RunId,
        Done { result, mut lease }: Done,
        is_contended: bool,
    ) -> Result<Vec<Dispatch>, Error> {
        if !is_contended {
            let mut commit = std::pin::pin!(self.runs.commit_result(run, Arc::clone(&result)));
            let committed = match tokio::time::timeout(LONGEST_UNRECORDED, &mut commit).await {
                Ok(committed) => committed,
                Err(_) => {
                    tokio::join!(biased; commit, self.claimed.record(lease.take(), &result.outcome))
                        .0
                }
            };
            if let Some(calls) = committed {
                return Ok(calls);
            }
        }
        self.claimed.record(lease, &result.outcome).await;
        let CallResult { call, outcome, spent } = Arc::unwrap_or_clone(result);
        // A transaction that failed may have been committed, with its effects unsent.
        let signals = [Signal::Outcome { call, outcome, spent }].into_iter();
        let signals = signals.chain((!is_contended).then_some(Signal::Resend));
        self.queues.send(signals.map(|signal| signal.to(run)).collect()).await?;
        Ok(Vec::new())
    }
}
