//! Claims a call, records its outcome with the claim, and charges for it. So one worker makes a call, and
//! one whose outcome was recorded is never made again.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use convoke_engine::{Millis, Outcome, Usage};

use super::job::ClaimedCall;
use super::outside::OutsideCall;
use super::report::Done;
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
        claimed: Box<ClaimedCall>,
    ) -> Result<Option<Done>, Error> {
        let ClaimedCall { call, mcp, payer, is_harmless } = *claimed;
        let (key, token) =
            (claim_key(dispatch.run, dispatch.call), uuid::Uuid::new_v4().to_string());
        let now = self.clock.now();
        let claim = match is_harmless {
            true => Claim::Taken,
            false => self.claims.take(&key, &token, now, now + LEASE).await?,
        };
        let is_retaken = match claim {
            Claim::Taken => false,
            Claim::Retaken => true,
            Claim::Held => return Ok(None),
            Claim::Done(recorded) => {
                return Box::pin(self.collect(dispatch, recorded, call, payer)).await.map(Some);
            }
        };
        let called = tokio::select! {
            biased;
            called = self.sender.call_if_wanted(dispatch, call, mcp.map(Box::new), payer.as_ref(), is_retaken) => called,
            never = self.keep_lease(&key, &token) => match never {},
        };
        let lease = Box::new(Lease { key, token, usage: None });
        Box::pin(self.close(dispatch, called, lease, payer, is_retaken.then_some(now))).await
    }

    async fn collect(
        &self,
        dispatch: Dispatch,
        recorded: Vec<u8>,
        call: Box<OutsideCall>,
        payer: Option<Payer>,
    ) -> Result<Done, Error> {
        let reply = self.sender.read_recorded(dispatch, &recorded, call, payer.as_ref()).await?;
        self.charge(dispatch, reply, None, payer).await
    }

    /// Deals with the claim as `called` needs. `retaken_at` is set if it was another worker's.
    async fn close(
        &self,
        dispatch: Dispatch,
        called: Result<Called, Error>,
        mut lease: Box<Lease>,
        payer: Option<Payer>,
        retaken_at: Option<Millis>,
    ) -> Result<Option<Done>, Error> {
        let (claims, Lease { key, token, .. }) = (&self.claims, &*lease);
        match called {
            Ok(Called::Replied(reply)) => {
                lease.usage = reply.usage;
                return self.charge(dispatch, *reply, Some(lease), payer).await.map(Some);
            }
            Ok(Called::Unwanted) => claims.forget(vec![lease.key]),
            Ok(Called::Later(delay)) => {
                let _ = claims.give_back(key, token).await?;
                self.rounds.send_again(dispatch, delay).await?;
            }
            // Nothing was called, so the next delivery need not wait out the lease.
            Err(error) => {
                let _ = match retaken_at {
                    Some(at) => claims.renew(key, token, at).await,
                    None => claims.give_back(key, token).await,
                };
                return Err(error);
            }
        }
        Ok(None)
    }

    async fn charge(
        &self,
        dispatch: Dispatch,
        PricedReply { outcome, usage }: PricedReply,
        mut lease: Option<Box<Lease>>,
        payer: Option<Payer>,
    ) -> Result<Done, Error> {
        if let Some(payer) = payer.filter(Payer::has_accounts) {
            // Record the reply before charging, or a crash in between would have the call made and
            // paid for again.
            self.store(lease.take(), &outcome, true).await;
            // Even if nothing was spent: a worker that crashed may have left the attempt in the accounts.
            self.budgets.settle(&payer, usage).await?;
        }
        let result = Arc::new(CallResult { call: dispatch.call, outcome, spent: usage });
        Ok(Done { result, lease })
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
    pub(super) async fn record(&self, lease: Option<Box<Lease>>, outcome: &Outcome) {
        self.store(lease, outcome, false).await;
    }

    async fn store(&self, lease: Option<Box<Lease>>, outcome: &Outcome, is_ahead: bool) {
        let Some(Lease { key, token, usage }) = lease.map(|it| *it) else { return };
        let Ok(outcome) = encode(&PricedReply { outcome, usage }) else { return };
        let record = || match is_ahead {
            true => self.claims.record_ahead(&key, &token, outcome.clone()),
            false => self.claims.record(&key, &token, outcome.clone()),
        };
        if let Err(error) = record.retry(RECORD_BACKOFF).await {
            tracing::warn!(claim = key, %error, "an outcome was not recorded");
        }
    }
}
