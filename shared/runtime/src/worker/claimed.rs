//! Claims a call, records its outcome with the claim, and charges for it. So one worker makes a call, and
//! one whose outcome was recorded is never made again.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use convoke_engine::{McpUse, Millis, Outcome, Usage};

use super::outside::OutsideCall;
use super::rounds::Rounds;
use super::sender::{Called, Sender};
use crate::base::{Clock, Error, encode};
use crate::limits::{Budgets, Payer};
use crate::ports::{Claim, Claims, Dispatch, claim_key};
use crate::runs::CallResult;
use crate::stores::PricedReply;

/// A lease ends before its call is overdue, so the nudge that follows a crash can take it.
const LEASE: Millis = 60_000;
const RENEWAL: Duration = Duration::from_secs(20);
const RECORD_BACKOFF: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(3);

/// A claim whose call has been made, and whose outcome is yet to be recorded.
pub(super) struct Lease {
    key: String,
    token: String,
    usage: Option<Usage>,
}

pub(crate) struct ClaimedCalls {
    sender: Sender,
    budgets: Budgets,
    rounds: Arc<Rounds>,
    claims: Arc<dyn Claims>,
    clock: Clock,
}

impl ClaimedCalls {
    pub fn new(
        sender: Sender,
        budgets: Budgets,
        rounds: Arc<Rounds>,
        claims: Arc<dyn Claims>,
        clock: Clock,
    ) -> Self {
        Self { sender, budgets, rounds, claims, clock }
    }

    /// Makes the call or finds its recorded reply, and charges for it. `None` if there is nothing
    /// to report: the call is another worker's, is no longer wanted, or will be tried again for room.
    pub(super) async fn make(
        &self,
        dispatch: Dispatch,
        call: Box<OutsideCall>,
        mcp: Option<McpUse>,
        payer: Option<Payer>,
    ) -> Result<Option<(CallResult, Option<Lease>)>, Error> {
        let claimed = self.claim_and_call(dispatch, call, mcp, payer.as_ref()).await?;
        let Some((PricedReply { outcome, usage }, mut lease)) = claimed else { return Ok(None) };
        if let Some(payer) = payer.filter(Payer::has_accounts) {
            // Record the reply before charging, or a crash in between would have the call made and
            // paid for again.
            Box::pin(self.record(lease.take(), &outcome)).await;
            // Even if nothing was spent: a worker that crashed may have left the attempt in the accounts.
            Box::pin(self.budgets.settle(&payer, usage)).await?;
        }
        Ok(Some((CallResult { call: dispatch.call, outcome, spent: usage }, lease)))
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
        let is_retaken = match claims.take(&key, &token, now, now + LEASE).await? {
            Claim::Taken => false,
            Claim::Retaken => true,
            Claim::Held => return Ok(None),
            Claim::Done(recorded) => {
                let reply =
                    Box::pin(self.sender.read_recorded(dispatch, &recorded, call, payer)).await?;
                return Ok(Some((reply, None)));
            }
        };
        let called = tokio::select! {
            biased;
            called = self.sender.call_if_wanted(dispatch, call, mcp, payer, is_retaken) => called,
            never = self.keep_lease(&key, &token) => match never {},
        };
        match called {
            Ok(Called::Replied(reply)) => {
                let lease = Lease { key, token, usage: reply.usage };
                return Ok(Some((reply, Some(lease))));
            }
            Ok(Called::Unwanted) => claims.forget(vec![key]),
            Ok(Called::Later(delay)) => {
                let _ = claims.give_back(&key, &token).await?;
                self.rounds.send_again(dispatch, delay).await?;
            }
            // Nothing was called, so the next delivery need not wait out the lease.
            Err(_) if is_retaken => drop(claims.renew(&key, &token, now).await),
            Err(_) => drop(claims.give_back(&key, &token).await),
        }
        called.map(|_| None)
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
        let Some(Lease { key, token, usage }) = lease else { return };
        let Ok(outcome) = encode(&PricedReply { outcome, usage }) else { return };
        let record = || self.claims.record(&key, &token, outcome.clone());
        if let Err(error) = record.retry(RECORD_BACKOFF).await {
            tracing::warn!(claim = key, %error, "an outcome was not recorded");
        }
    }
}
