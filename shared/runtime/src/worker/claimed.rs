//! A call whose outcome was recorded is never made again.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use convoke_calls::{Reply, Spent};
use convoke_engine::{Cause, Intent, McpUse, Millis, Outcome, Run, RunId, TaskNo};
use tokio::sync::futures::Notified;

use super::mcp::McpCalls;
use super::outside::{Outside, OutsideCall, Prepared};
use crate::base::{Clock, Error, encode};
use crate::limits::{Budgets, Charge, Payer};
use crate::ports::{Claim, Claims, Dispatch, claim_key};
use crate::runs::{CallResult, Runs};
use crate::stores::{Cost, PricedReply, RecordedReply};

/// A lease ends before its call is overdue, so the nudge that follows a crash can take it.
const LEASE: Millis = 60_000;
const RENEWAL: Duration = Duration::from_secs(20);
const CHECK_FOR_KILL: Duration = Duration::from_secs(5);
const CHECK_FOR_TIMEOUT: Duration = Duration::from_millis(250);
const RECORD_BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(3);

/// A claim whose call has been made, and whose outcome is yet to be recorded.
pub(super) struct Lease {
    key: String,
    token: String,
    cost: Cost,
}

pub(crate) struct ClaimedCalls {
    runs: Runs,
    budgets: Budgets,
    claims: Arc<dyn Claims>,
    outside: Outside,
    mcp: Arc<McpCalls>,
    clock: Clock,
}

impl ClaimedCalls {
    pub fn new(
        runs: Runs,
        budgets: Budgets,
        claims: Arc<dyn Claims>,
        outside: Outside,
        mcp: Arc<McpCalls>,
        clock: Clock,
    ) -> Self {
        Self { runs, budgets, claims, outside, mcp, clock }
    }

    /// Makes the call or finds its recorded reply, and charges for it. `None` if there is nothing
    /// to report: the call is another worker's, or no longer wanted.
    pub(super) async fn make(
        &self,
        dispatch: Dispatch,
        call: Box<OutsideCall>,
        mcp: Option<McpUse>,
        payer: Option<Payer>,
    ) -> Result<Option<(CallResult, Option<Lease>)>, Error> {
        let claimed = self.claim_and_call(dispatch, call, mcp, payer.as_ref()).await?;
        let Some((PricedReply { outcome, cost }, mut lease)) = claimed else { return Ok(None) };
        if let Some(payer) = payer.filter(Payer::has_accounts) {
            // Record the reply before charging, or a crash in between would have the call made and
            // paid for again.
            Box::pin(self.record(lease.take(), &outcome)).await;
            // Even if nothing was spent: a worker that crashed may have left the attempt in the accounts.
            Box::pin(self.budgets.settle(&payer, cost)).await?;
        }
        Ok(Some((CallResult { call: dispatch.call, outcome, spent: cost.usage }, lease)))
    }

    async fn claim_and_call(
        &self,
        dispatch: Dispatch,
        call: Box<OutsideCall>,
        mcp: Option<McpUse>,
        payer: Option<&Payer>,
    ) -> Result<Option<(PricedReply, Option<Lease>)>, Error> {
        let (key, token) =
            (claim_key(dispatch.run, dispatch.call), uuid::Uuid::new_v4().to_string());
        let (claims, now) = (&self.claims, self.clock.now());
        match claims.take(&key, &token, now, now + LEASE).await? {
            Claim::Taken => {}
            Claim::Held => return Ok(None),
            Claim::Done(recorded) => {
                let reply = Box::pin(self.read_recorded(dispatch, &recorded, call, payer)).await?;
                return Ok(Some((reply, None)));
            }
        }
        let called = tokio::select! {
            biased;
            called = self.call_if_wanted(dispatch, call, mcp, payer) => called,
            never = self.keep_lease(&key, &token) => match never {},
        };
        match called {
            Ok(Some(reply)) => {
                let lease = Lease { key, token, cost: reply.cost };
                return Ok(Some((reply, Some(lease))));
            }
            Ok(None) => claims.forget(vec![key]),
            // Nothing was called, so the next delivery need not wait out the lease.
            Err(_) => drop(claims.renew(&key, &token, now).await),
        }
        called.map(|_| None)
    }

    async fn read_recorded(
        &self,
        dispatch: Dispatch,
        recorded: &[u8],
        call: Box<OutsideCall>,
        payer: Option<&Payer>,
    ) -> Result<PricedReply, Error> {
        match RecordedReply::read("a recorded outcome", recorded) {
            Ok(RecordedReply::Priced(reply)) => Ok(reply),
            Ok(RecordedReply::Unpriced(reply)) => {
                Ok(priced(reply, self.charge(payer, &self.outside.prepare(call).await?).as_ref()))
            }
            // The record is unreadable, but its task has ended and nothing depends on it.
            // Answer the call anyway, so that the run does not wait for ever.
            Err(_) if self.intent(dispatch).await? == Some(Intent::Collect) => {
                Ok(uncalled(Outcome::Unchanged))
            }
            Err(error) => Err(error),
        }
    }

    fn charge<'a>(&self, payer: Option<&'a Payer>, prepared: &Prepared) -> Option<Charge<'a>> {
        self.budgets.charge(payer?, prepared.request.as_ref().ok())
    }

    /// `None` once the run no longer waits for the call.
    async fn intent(&self, dispatch: Dispatch) -> Result<Option<Intent>, Error> {
        let intent = |run: &Run| run.calls.get(&dispatch.call).map(|call| call.intent.clone());
        Ok(self.runs.find_unfrozen(dispatch.run, |run, _| intent(run)).await?.flatten())
    }

    async fn call_if_wanted(
        &self,
        dispatch: Dispatch,
        call: Box<OutsideCall>,
        mcp: Option<McpUse>,
        payer: Option<&Payer>,
    ) -> Result<Option<PricedReply>, Error> {
        let watch = self.runs.watch_for_kill(dispatch.run);
        let killed = watch.killed();
        // A claim is forgotten once the log has its outcome, so the log is asked after claiming.
        let Some(intent) = self.intent(dispatch).await? else { return Ok(None) };
        if intent == Intent::Collect {
            return Ok(Some(uncalled(Outcome::Unchanged)));
        }
        let prepared = self.outside.prepare(call).await?;
        if let Some(used) = mcp {
            let cut_off = self.until_cancelled(dispatch.run, used.task, killed);
            let reply = Box::pin(self.mcp.make(&prepared, &used, cut_off)).await?;
            return Ok(Some(priced(reply, None)));
        }
        let charge = self.charge(payer, &prepared).filter(|_| prepared.request.is_ok());
        if let Some(charge) = &charge
            && let Some(mut refusal) = Box::pin(self.budgets.open(charge)).await?
        {
            prepared.secrets.hide_in_text(&mut refusal.reason);
            return Ok(Some(uncalled(refusal.into())));
        }
        // A kill does not cut off a send, since only its reply names the remote task to cancel.
        let reply = tokio::select! {
            biased;
            reply = self.outside.make(&prepared) => reply,
            () = self.until_killed(dispatch.run, killed), if intent == Intent::Perform => {
                Reply::unanswered(Cause::Killed.failure("the call was cut off"))
            }
        };
        if let Some(charge) = charge.as_ref().filter(|_| reply.spent == Spent::NotCalled) {
            Box::pin(self.budgets.withdraw(charge)).await?;
        }
        Ok(Some(priced(reply, charge.as_ref())))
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

    /// As `until_killed`, for an MCP call, which a timeout cancels too. Only the log says when time
    /// is up, so that the task ends by its own policy, and not by this call's outcome.
    async fn until_cancelled(&self, id: RunId, task: TaskNo, killed: Notified<'_>) {
        let in_the_log = async {
            let mut wait = CHECK_FOR_TIMEOUT;
            loop {
                tokio::time::sleep(wait).await;
                let look = |run: &Run, _: &_| (run.cancels_mcp_call(task), run.next_deadline());
                let deadline = match Box::pin(self.runs.read(id, look)).await {
                    Ok((true, _)) => return,
                    Ok((false, deadline)) => deadline,
                    Err(_) => None,
                };
                let left = deadline.unwrap_or(Millis::MAX).saturating_sub(self.clock.now());
                wait = Duration::from_millis(left).clamp(CHECK_FOR_TIMEOUT, CHECK_FOR_KILL);
            }
        };
        tokio::select! {
            biased;
            () = killed => {}
            () = in_the_log => {}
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
        let Some(Lease { key, token, cost }) = lease else { return };
        let Ok(outcome) = encode(&PricedReply { outcome, cost }) else { return };
        let record = || self.claims.record(&key, &token, outcome.clone());
        if let Err(error) = record.retry(RECORD_BACKOFF).await {
            tracing::warn!(claim = key, %error, "an outcome was not recorded");
        }
    }
}

fn priced(Reply { outcome, spent }: Reply, charge: Option<&Charge>) -> PricedReply {
    PricedReply { outcome, cost: charge.map(|charge| charge.cost(spent)).unwrap_or_default() }
}

fn uncalled(outcome: Outcome) -> PricedReply {
    PricedReply { outcome, cost: Cost::default() }
}
