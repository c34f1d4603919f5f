//! A call whose outcome was recorded is never made again.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use convoke_engine::{Cause, Millis, Outcome, Run, RunId, Step};
use tokio::sync::futures::Notified;

use super::job::Job;
use super::performer::Performer;
use crate::base::{Clock, Error, decode, encode};
use crate::limits::{Budgets, Charge};
use crate::ports::{Claim, Claims, Dispatch, claim_key};
use crate::runs::Runs;

/// A lease ends before its call is overdue, so the nudge that follows a crash can take it.
const LEASE: Millis = 60_000;
const RENEWAL: Duration = Duration::from_secs(20);
const CHECK_FOR_KILL: Duration = Duration::from_secs(5);
const RECORD_BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(3);

/// A claim whose call has been made, and whose outcome is yet to be recorded.
pub(super) struct Lease {
    key: String,
    token: String,
}

pub(crate) struct ClaimedCalls {
    runs: Runs,
    budgets: Budgets,
    claims: Arc<dyn Claims>,
    performer: Arc<Performer>,
    clock: Clock,
}

impl ClaimedCalls {
    pub fn new(
        runs: Runs,
        budgets: Budgets,
        claims: Arc<dyn Claims>,
        performer: Arc<Performer>,
        clock: Clock,
    ) -> Self {
        Self { runs, budgets, claims, performer, clock }
    }

    /// `None` if there is nothing to report: the call is another worker's, or no longer wanted.
    pub(super) async fn claim_and_call(
        &self,
        dispatch: Dispatch,
        job: &Job,
        charge: Option<&Charge>,
    ) -> Result<Option<(Outcome, Option<Lease>)>, Error> {
        let (key, token) =
            (claim_key(dispatch.run, dispatch.call), uuid::Uuid::new_v4().to_string());
        let (claims, now) = (&self.claims, self.clock.now());
        match claims.take(&key, &token, now, now + LEASE).await? {
            Claim::Taken => {}
            Claim::Held => return Ok(None),
            Claim::Done(outcome) => {
                return match decode("a recorded outcome", &outcome) {
                    // Its task has ended, so nothing depends on it, and the run must come to rest.
                    Err(_) if job.step == Step::Collect => Ok(Some((Outcome::Unchanged, None))),
                    decoded => decoded.map(|outcome| Some((outcome, None))),
                };
            }
        }
        let called = tokio::select! {
            biased;
            called = self.call_if_wanted(dispatch, job, charge) => called,
            never = self.keep_lease(&key, &token) => match never {},
        };
        match called {
            Ok(Some(outcome)) => return Ok(Some((outcome, Some(Lease { key, token })))),
            Ok(None) => claims.forget(vec![key]),
            // Nothing was called, so the next delivery need not wait out the lease.
            Err(_) => drop(claims.renew(&key, &token, now).await),
        }
        called.map(|_| None)
    }

    async fn call_if_wanted(
        &self,
        dispatch: Dispatch,
        job: &Job,
        charge: Option<&Charge>,
    ) -> Result<Option<Outcome>, Error> {
        let watch = self.runs.watch_for_kill(dispatch.run);
        let killed = watch.killed();
        // A claim is forgotten once the log has its outcome, so the log is asked after claiming.
        let step = |run: &Run| run.calls.get(&dispatch.call).map(|call| call.step.clone());
        match self.runs.find_unfrozen(dispatch.run, |run, _| step(run)).await?.flatten() {
            None => Ok(None),
            Some(Step::Collect) => Ok(Some(Outcome::Unchanged)),
            Some(_) => {
                if let Some(charge) = charge
                    && let Some(refusal) = Box::pin(self.budgets.open_charge(charge)).await?
                {
                    return Ok(Some(refusal.into()));
                }
                // A kill does not cut off a send, since only its reply names the remote task to cancel.
                tokio::select! {
                    biased;
                    outcome = self.performer.carry_out(job) => outcome.map(Some),
                    () = self.until_killed(dispatch.run, killed), if job.step == Step::Perform => {
                        Ok(Some(Cause::Killed.failure("the call was cut off").into()))
                    }
                }
            }
        }
    }

    /// `killed` tells of a kill in this process, and the log of one in any other.
    async fn until_killed(&self, id: RunId, killed: Notified<'_>) {
        let elsewhere = async {
            loop {
                tokio::time::sleep(CHECK_FOR_KILL).await;
                if let Ok(true) = Box::pin(self.runs.read(id, |run, _| run.is_killed)).await {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            () = killed => {}
            () = elsewhere => {}
        }
    }

    async fn keep_lease(&self, key: &str, token: &str) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(RENEWAL).await;
            // A lost lease does not stop the call: it is paid for, and the log takes one outcome only.
            if let Err(error) = self.claims.renew(key, token, self.clock.now() + LEASE).await {
                tracing::warn!(claim = key, %error, "a lease was not renewed");
            }
        }
    }

    /// The outcome is reported whether or not this succeeds, as that may still save it.
    pub(super) async fn record(&self, lease: Option<Lease>, outcome: &Outcome) {
        let Some(Lease { key, token }) = lease else { return };
        let Ok(outcome) = encode(outcome) else { return };
        let record = || self.claims.record(&key, &token, outcome.clone());
        if let Err(error) = record.retry(RECORD_BACKOFF).await {
            tracing::warn!(claim = key, %error, "an outcome was not recorded");
        }
    }
}
