//! Calls that wait: for a remote task to change or be cancelled, or for room under a limit. They take
//! no claim, hold no worker between tries, and report only a change or the end of their round.

use std::sync::Arc;

use convoke_engine::{Follow, Millis, Outcome, ROUND};
use serde_json::Value;

use super::job::{Poll, Work};
use super::performer::Performer;
use crate::base::{Clock, Error};
use crate::config::Settings;
use crate::limits::{Permit, Permits};
use crate::ports::{Dispatch, Queues};

const CANCEL_RETRIES: u32 = 3;
const CANCEL_BACKOFF: Millis = 500;
const FIRST_WAIT_FOR_ROOM: Millis = 50;
const LONGEST_WAIT_FOR_ROOM: Millis = 2_000;

pub(crate) struct Rounds {
    permits: Permits,
    queues: Arc<dyn Queues>,
    performer: Arc<Performer>,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Rounds {
    pub fn new(
        permits: Permits,
        queues: Arc<dyn Queues>,
        performer: Arc<Performer>,
        settings: Arc<Settings>,
        clock: Clock,
    ) -> Self {
        Self { permits, queues, performer, settings, clock }
    }

    pub(super) async fn watch(
        &self,
        dispatch: Dispatch,
        since: Millis,
        Poll { work, first, every, permit, known }: Poll,
    ) -> Result<Option<Outcome>, Error> {
        if let Some(permit) = permit.as_ref().filter(|_| dispatch.tries == 0) {
            self.permits.renew(permit).await?;
        }
        match self.performer.carry_out(work).await? {
            // A stream stays open for a whole round.
            streamed @ Outcome::Working { follow: Follow::Stream, .. } => Ok(Some(streamed)),
            Outcome::Working { output, .. } if known.as_deref() == Some(&output) => {
                let first = if first == 0 { every } else { first };
                self.try_again(dispatch, self.next_wait(dispatch, since, first, every)).await
            }
            // The reply may only be too large for this worker.
            Outcome::Failed(failure)
                if self.settings.small.is_some()
                    && !failure.is_transient()
                    && !failure.confirmed =>
            {
                Err(Error::Unavailable(format!("a larger worker is to poll: {}", failure.reason)))
            }
            changed => Ok(Some(changed)),
        }
    }

    pub(super) async fn await_result(
        &self,
        dispatch: Dispatch,
        since: Millis,
        work: Work,
    ) -> Result<Option<Outcome>, Error> {
        match self.performer.carry_out(work).await? {
            Outcome::Unchanged => {
                self.try_again(dispatch, self.wait_for_room(dispatch, since)).await
            }
            result => Ok(Some(result)),
        }
    }

    /// A transient fault must not leave a remote task running, so it is tried again for a few seconds.
    pub(super) async fn cancel_remote(
        &self,
        dispatch: Dispatch,
        work: Work,
    ) -> Result<Option<Outcome>, Error> {
        match self.performer.carry_out(work).await? {
            Outcome::Failed(failure)
                if failure.is_transient() && dispatch.tries < CANCEL_RETRIES =>
            {
                // The round's time limit does not apply, since a late message may have used it up.
                self.try_again(dispatch, Some(CANCEL_BACKOFF << (dispatch.tries + 1))).await
            }
            outcome => Ok(Some(outcome)),
        }
    }

    pub(super) async fn admit(
        &self,
        dispatch: Dispatch,
        since: Millis,
        permit: Option<Permit>,
    ) -> Result<Option<Outcome>, Error> {
        if let Some(permit) = &permit {
            if !self.permits.acquire(permit).await? {
                return self.try_again(dispatch, self.wait_for_room(dispatch, since)).await;
            }
            self.permits.release_if_ended(permit).await?;
        }
        Ok(Some(Outcome::Completed(Value::Null)))
    }

    /// As `next_wait`. It is spread, so that room is taken soon after it comes free.
    pub(super) fn wait_for_room(&self, dispatch: Dispatch, since: Millis) -> Option<Millis> {
        let longest =
            self.next_wait(dispatch, since, FIRST_WAIT_FOR_ROOM, LONGEST_WAIT_FOR_ROOM)?;
        Some(fastrand::u64(longest / 2..=longest))
    }

    /// It doubles from `first` with each try, up to `longest`. `None` ends the round, which began at `since`.
    fn next_wait(
        &self,
        dispatch: Dispatch,
        since: Millis,
        first: Millis,
        longest: Millis,
    ) -> Option<Millis> {
        let delay =
            first.saturating_mul(Millis::saturating_pow(2, dispatch.tries + 1)).min(longest);
        (self.clock.now() + delay <= since + ROUND).then_some(delay)
    }

    async fn try_again(
        &self,
        dispatch: Dispatch,
        delay: Option<Millis>,
    ) -> Result<Option<Outcome>, Error> {
        let Some(delay) = delay else { return Ok(Some(Outcome::Unchanged)) };
        self.send_again(dispatch, delay).await.map(|()| None)
    }

    pub(super) async fn send_again(&self, dispatch: Dispatch, delay: Millis) -> Result<(), Error> {
        let again = Dispatch { tries: dispatch.tries + 1, ..dispatch };
        Ok(self.queues.send(vec![again.after(delay)]).await?)
    }
}
