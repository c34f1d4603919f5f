//! The worker's handler: make one call of one run, and report what came of it.

mod children;
mod claimed;
mod job;
mod local;
mod local_agent;
mod notices;
mod outside;
mod performer;
mod push;
mod report;
mod rounds;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Outcome, Run, Step};
use convoke_plan::Plan;

pub(crate) use self::claimed::ClaimedCalls;
use self::claimed::Lease;
use self::job::{Job, Work};
pub(crate) use self::local::LocalCalls;
pub(crate) use self::notices::Notifier;
pub(crate) use self::outside::Outside;
pub(crate) use self::performer::Performer;
pub(crate) use self::push::Pusher;
pub(crate) use self::report::Reporter;
pub(crate) use self::rounds::Rounds;
use crate::base::Error;
use crate::limits::{Budgets, Charge};
use crate::ports::Dispatch;
use crate::runs::{CallResult, Runs};

/// Kept back from an invocation's time, for recording and reporting.
const MARGIN: Duration = Duration::from_secs(10);

pub struct Worker {
    runs: Runs,
    budgets: Budgets,
    performer: Arc<Performer>,
    claimed: Arc<ClaimedCalls>,
    rounds: Rounds,
    reporter: Reporter,
}

impl Worker {
    pub(crate) fn new(
        runs: Runs,
        budgets: Budgets,
        performer: Arc<Performer>,
        claimed: Arc<ClaimedCalls>,
        rounds: Rounds,
        reporter: Reporter,
    ) -> Self {
        Self { runs, budgets, performer, claimed, rounds, reporter }
    }

    /// Gives the calls that follow from this one, for the caller to execute or to send. After an
    /// error, deliver the dispatch again.
    pub async fn execute(
        &self,
        dispatch: Dispatch,
        time_left: Duration,
    ) -> Result<Vec<Dispatch>, Error> {
        let time_left = time_left.saturating_sub(MARGIN);
        let look = |run: &Run, plan: &Plan| {
            let job = Job::of(run, plan, dispatch.call, time_left)?;
            let may_be_paid = matches!(job.step, Step::Perform | Step::Send | Step::Collect);
            let task = job.task.filter(|_| may_be_paid).map(|task| run.task_id(task));
            let charge = task.and_then(|task| self.budgets.charge_of(run, task, job.since));
            Some((job, charge, self.runs.is_contended(run)))
        };
        // A call that is no longer wanted has been answered, or given up.
        let found = self.runs.find_unfrozen(dispatch.run, look).await?.flatten();
        let Some((job, charge, is_contended)) = found else { return Ok(Vec::new()) };
        let Some((outcome, mut lease)) = self.work_on(dispatch, &job, charge.as_ref()).await?
        else {
            return Ok(Vec::new());
        };
        // An outcome is charged once only if it cannot be lost afterwards.
        if charge.as_ref().is_some_and(Charge::has_accounts) {
            Box::pin(self.claimed.record(lease.take(), &outcome)).await;
        }
        let spent = charge.as_ref().and_then(|charge| charge.usage(&outcome));
        // Before the report, so that the call which follows from it meets the new balance.
        // With nothing spent too: a worker that crashed may have left the attempt in the accounts.
        if let Some(charge) = &charge {
            Box::pin(self.budgets.settle_charge(charge, &outcome)).await?;
        }
        drop(job);
        let result = Arc::new(CallResult { call: dispatch.call, outcome, spent });
        Box::pin(self.reporter.report(dispatch.run, result, lease, is_contended)).await
    }

    /// `None` if there is nothing to report.
    async fn work_on(
        &self,
        dispatch: Dispatch,
        job: &Job,
        charge: Option<&Charge>,
    ) -> Result<Option<(Outcome, Option<Lease>)>, Error> {
        let outcome = match (&job.step, &job.work) {
            (Step::Perform | Step::Send, Work::Outside { .. }) | (Step::Collect, _) => {
                return self.claimed.claim_and_call(dispatch, job, charge).await;
            }
            (Step::Admit, _) => Box::pin(self.rounds.admit(dispatch, job)).await?,
            (Step::Poll { first, every }, _) => {
                Box::pin(self.rounds.watch(dispatch, job, *first, *every)).await?
            }
            (Step::Cancel, _) => Box::pin(self.rounds.cancel_remote(dispatch, job)).await?,
            _ => Some(self.performer.carry_out(job).await?),
        };
        Ok(outcome.map(|outcome| (outcome, None)))
    }
}
