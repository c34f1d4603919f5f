//! A call whose outcome was recorded is never made again.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use convoke_calls::{Reply, Spent};
use convoke_engine::{Cause, Intent, Millis, Outcome, Run, RunId};
use tokio::sync::futures::Notified;

use super::outside::{Outside, OutsideCall, Prepared};
use crate::base::{Clock, Error};
use crate::limits::{Budgets, Charge, Payer};
use crate::ports::{Claim, Claims, Dispatch, claim_key};
use crate::runs::{CallResult, Runs};
use crate::stores::{decode_reply, encode_reply};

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
    spent: Spent,
}

pub(crate) struct ClaimedCalls {
    runs: Runs,
    budgets: Budgets,
    claims: Arc<dyn Claims>,
    outside: Outside,
    clock: Clock,
}

impl ClaimedCalls {
    pub fn new(
        runs: Runs,
        budgets: Budgets,
        claims: Arc<dyn Claims>,
        outside: Outside,
        clock: Clock,
    ) -> Self {
        Self { runs, budgets, claims, outside, clock }
    }

    /// Makes the call or finds its recorded reply, and charges for it. `None` if there is nothing
    /// to report: the call is another worker's, or no longer wanted.
    pub(super) async fn make(
        &self,
        dispatch: Dispatch,
        call: Box<OutsideCall>,
        payer: Option<Payer>,
    ) -> Result<Option<(CallResult, Option<Lease>)>, Error> {
        let prepared = self.outside.prepare(call).await?;
        let charge =
            payer.and_then(|payer| self.budgets.charge(payer, prepared.request.as_ref().ok()));
        let claimed = self.claim_and_call(dispatch, &prepared, charge.as_ref()).await?;
        let Some((Reply { outcome, spent }, mut lease)) = claimed else { return Ok(None) };
        if let Some(charge) = charge.as_ref().filter(|charge| charge.has_accounts()) {
            // Record the reply before charging, or a crash in between would have the call made and
            // paid for again.
            Box::pin(self.record(lease.take(), &outcome)).await;
            // Even if nothing was spent: a worker that crashed may have left the attempt in the accounts.
            Box::pin(self.budgets.settle(charge, spent)).await?;
        }
        let spent = charge.and_then(|charge| charge.usage(spent));
        Ok(Some((CallResult { call: dispatch.call, outcome, spent }, lease)))
    }

    async fn claim_and_call(
        &self,
        dispatch: Dispatch,
        prepared: &Prepared,
        charge: Option<&Charge>,
    ) -> Result<Option<(Reply, Option<Lease>)>, Error> {
        let (key, token) =
            (claim_key(dispatch.run, dispatch.call), uuid::Uuid::new_v4().to_string());
        let (claims, now) = (&self.claims, self.clock.now());
        match claims.take(&key, &token, now, now + LEASE).await? {
            Claim::Taken => {}
            Claim::Held => return Ok(None),
            Claim::Done(recorded) => {
                return match decode_reply("a recorded outcome", &recorded) {
                    // The record is unreadable, but its task has ended and nothing depends on it.
                    // Answer the call anyway, so that the run does not wait for ever.
                    Err(_) if Box::pin(self.intent(dispatch)).await? == Some(Intent::Collect) => {
                        Ok(Some((Reply::not_called(Outcome::Unchanged), None)))
                    }
                    decoded => decoded.map(|reply| Some((reply, None))),
                };
            }
        }
        let called = tokio::select! {
            biased;
            called = self.call_if_wanted(dispatch, prepared, charge) => called,
            never = self.keep_lease(&key, &token) => match never {},
        };
        match called {
            Ok(Some(reply)) => {
                let lease = Lease { key, token, spent: reply.spent };
                return Ok(Some((reply, Some(lease))));
            }
            Ok(None) => claims.forget(vec![key]),
            // Nothing was called, so the next delivery need not wait out the lease.
            Err(_) => drop(claims.renew(&key, &token, now).await),
        }
        called.map(|_| None)
    }

    /// `None` once the run no longer waits for the call.
    async fn intent(&self, dispatch: Dispatch) -> Result<Option<Intent>, Error> {
        let intent = |run: &Run| run.calls.get(&dispatch.call).map(|call| call.intent.clone());
        Ok(self.runs.find_unfrozen(dispatch.run, |run, _| intent(run)).await?.flatten())
    }

    async fn call_if_wanted(
        &self,
        dispatch: Dispatch,
        prepared: &Prepared,
        charge: Option<&Charge>,
    ) -> Result<Option<Reply>, Error> {
        let watch = self.runs.watch_for_kill(dispatch.run);
        let killed = watch.killed();
        // A claim is forgotten once the log has its outcome, so the log is asked after claiming.
        let Some(intent) = self.intent(dispatch).await? else { return Ok(None) };
        if intent == Intent::Collect {
            return Ok(Some(Reply::not_called(Outcome::Unchanged)));
        }
        let charge = charge.filter(|_| prepared.request.is_ok());
        if let Some(charge) = charge
            && let Some(mut refusal) = Box::pin(self.budgets.open(charge)).await?
        {
            prepared.secrets.hide_in_text(&mut refusal.reason);
            return Ok(Some(Reply::not_called(refusal)));
        }
        // A kill does not cut off a send, since only its reply names the remote task to cancel.
        let reply = tokio::select! {
            biased;
            reply = self.outside.make(prepared) => reply,
            () = self.until_killed(dispatch.run, killed), if intent == Intent::Perform => {
                Reply::unanswered(Cause::Killed.failure("the call was cut off"))
            }
        };
        if let Some(charge) = charge.filter(|_| reply.spent == Spent::NotCalled) {
            Box::pin(self.budgets.withdraw(charge)).await?;
        }
        Ok(Some(reply))
    }

    /// Resolves when the run is killed. `killed` signals a kill in this process, and the log is
    /// polled for a kill in any other.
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

    /// Records the outcome with its claim. If that fails, the outcome is still reported, and may
    /// reach the log that way.
    pub(super) async fn record(&self, lease: Option<Lease>, outcome: &Outcome) {
        let Some(Lease { key, token, spent }) = lease else { return };
        let Ok(outcome) = encode_reply(outcome, spent) else { return };
        let record = || self.claims.record(&key, &token, outcome.clone());
        if let Err(error) = record.retry(RECORD_BACKOFF).await {
            tracing::warn!(claim = key, %error, "an outcome was not recorded");
        }
    }
}
