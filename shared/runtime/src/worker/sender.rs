//! What a worker does while it holds a call's claim: finds room, sends the call, and prices the reply.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use convoke_calls::{Failure, Fate, Reply};
use convoke_engine::{Cause, Decision, Intent, McpUse, Millis, Outcome, Run, RunId, TaskNo, Usage};
use futures_util::future::OptionFuture;
use tokio::sync::futures::Notified;

use super::mcp::McpCalls;
use super::outside::{Outside, OutsideCall, Prepared};
use super::room::Room;
use super::rounds::Rounds;
use crate::base::{Clock, Error};
use crate::limits::{Payer, Share};
use crate::ports::{Claims, Dispatch};
use crate::runs::{Purpose, Runs};
use crate::stores::{PricedReply, RecordedReply};

/// A worker that took longer to get ready asks the log again, since it may have lost its lease.
const LONGEST_STALL: Millis = 10_000;
const CHECK_FOR_KILL: Duration = Duration::from_secs(5);
const CHECK_FOR_TIMEOUT: Duration = Duration::from_millis(250);

/// By reference, since each function that passes it on would else hold a copy.
type Killed<'a, 'w> = Pin<&'a mut Notified<'w>>;

/// What the log says of a call that its run still waits for.
struct Wanted {
    intent: Intent,
    since: Millis,
    is_deferred: bool,
    is_guarded: bool,
    is_late: bool,
    read_at: Millis,
}

/// What came of holding a claim.
pub(super) enum Called {
    Replied(Box<PricedReply>),
    Unwanted,
    /// There is still no room, and it is to be tried again after this long.
    Later(Millis),
}

pub(crate) struct Sender {
    runs: Runs,
    room: Room,
    rounds: Arc<Rounds>,
    claims: Arc<dyn Claims>,
    outside: Outside,
    mcp: Arc<McpCalls>,
    clock: Clock,
}

impl Sender {
    pub fn new(
        runs: Runs,
        room: Room,
        rounds: Arc<Rounds>,
        claims: Arc<dyn Claims>,
        outside: Outside,
        mcp: Arc<McpCalls>,
        clock: Clock,
    ) -> Self {
        Self { runs, room, rounds, claims, outside, mcp, clock }
    }

    pub(super) async fn read_recorded(
        &self,
        dispatch: Dispatch,
        recorded: &[u8],
        call: Box<OutsideCall>,
        payer: Option<&Payer>,
    ) -> Result<PricedReply, Error> {
        match RecordedReply::read("a recorded outcome", recorded) {
            Ok(RecordedReply::Priced(reply)) if reply.is_unpriced_doubt() => {
                let Some(wanted) = self.wanted(dispatch).await? else { return Ok(reply) };
                self.interrupted(&wanted, &self.outside.prepare(call).await?, payer).await
            }
            Ok(RecordedReply::Priced(reply)) => Ok(reply),
            Ok(RecordedReply::Unpriced(reply)) => {
                let prepared = self.outside.prepare(call).await?;
                Ok(self.room.price(reply, &prepared, payer, None))
            }
            // The record is unreadable, but its task has ended and nothing depends on it.
            // Answer the call anyway, so that the run does not wait for ever.
            Err(_)
                if self.wanted(dispatch).await?.is_some_and(|it| it.intent == Intent::Collect) =>
            {
                Ok(uncalled(Outcome::Unchanged))
            }
            Err(error) => Err(error),
        }
    }

    /// `None` once the run no longer waits for the call.
    async fn wanted(&self, dispatch: Dispatch) -> Result<Option<Wanted>, Error> {
        let read_at = self.clock.now();
        let look = |run: &Run, plan: &_| {
            let call = run.calls.get(&dispatch.call)?;
            let (intent, task) = (call.intent.clone(), call.task?);
            let (is_deferred, is_guarded) = (call.is_deferred, run.is_guarded(plan, task));
            let is_late = run.has_lost_time(dispatch.call, read_at);
            Some(Wanted { intent, since: call.since, is_deferred, is_guarded, is_late, read_at })
        };
        Ok(Box::pin(self.runs.find_unfrozen(dispatch.run, look)).await?.flatten())
    }

    pub(super) async fn call_if_wanted(
        &self,
        dispatch: Dispatch,
        call: Box<OutsideCall>,
        mcp: Option<Box<McpUse>>,
        payer: Option<&Payer>,
        is_retaken: bool,
    ) -> Result<Called, Error> {
        let watch = self.runs.watch_for_kill(dispatch.run);
        let killed = pin!(watch.killed());
        // A claim is forgotten once the log has its outcome, so the log is asked after claiming.
        let Some(wanted) = self.wanted(dispatch).await? else { return Ok(Called::Unwanted) };
        if wanted.intent == Intent::Collect && !is_retaken {
            return Ok(Called::Replied(uncalled(Outcome::Unchanged).into()));
        }
        let mut prepared = Box::pin(self.outside.prepare(call)).await?;
        let called = match is_retaken {
            true => {
                let reply = Box::pin(self.interrupted(&wanted, &prepared, payer)).await;
                reply.map(|reply| Called::Replied(reply.into()))
            }
            false => self.call_if_clear(dispatch, &wanted, &mut prepared, mcp, payer, killed).await,
        };
        if let Ok(request) = &prepared.request {
            Box::pin(self.room.leave(request)).await;
        }
        called
    }

    /// The reply for a call whose worker crashed. The run decides whether it is made again.
    async fn interrupted(
        &self,
        wanted: &Wanted,
        prepared: &Prepared,
        payer: Option<&Payer>,
    ) -> Result<PricedReply, Error> {
        if wanted.is_deferred {
            return Ok(uncalled(Failure::interrupted().into()));
        }
        let reserved = self.room.reservation(payer).await?;
        Ok(self.room.price(Reply::unanswered(Failure::interrupted()), prepared, payer, reserved))
    }

    async fn call_if_clear(
        &self,
        dispatch: Dispatch,
        wanted: &Wanted,
        prepared: &mut Prepared,
        mcp: Option<Box<McpUse>>,
        payer: Option<&Payer>,
        killed: Killed<'_, '_>,
    ) -> Result<Called, Error> {
        let (share, reserved) =
            match Box::pin(self.clear(dispatch, wanted, prepared, payer)).await? {
                Ok(cleared) => cleared,
                Err(failure) => return Ok(self.turn_away(dispatch, wanted, prepared, failure)),
            };
        let reply = self.send(dispatch.run, wanted, prepared, mcp, killed).await?;
        self.room.end_share(share, prepared, &reply);
        Ok(Called::Replied(self.room.price(reply, prepared, payer, reserved).into()))
    }

    fn turn_away(
        &self,
        dispatch: Dispatch,
        wanted: &Wanted,
        prepared: &Prepared,
        mut failure: Failure,
    ) -> Called {
        // The log is told of a wait once in each round, which also ends any copy of this message.
        if wanted.is_deferred
            && failure.fate == Some(Fate::Deferred)
            && let Some(delay) = self.rounds.wait_for_room(dispatch, wanted.since)
        {
            return Called::Later(delay);
        }
        prepared.secrets.hide_in_text(&mut failure.reason);
        Called::Replied(uncalled(failure.into()).into())
    }

    /// Does all that must come before the call. Gives its share and what it reserved, or why it is not to be sent.
    async fn clear(
        &self,
        dispatch: Dispatch,
        wanted: &Wanted,
        prepared: &mut Prepared,
        payer: Option<&Payer>,
    ) -> Result<Result<(Option<Share>, Option<Usage>), Failure>, Error> {
        let share = match self.room.share(prepared) {
            Ok(share) => share,
            Err(failure) => return Ok(Err(failure)),
        };
        let cleared = match payer.zip(prepared.request.as_mut().ok()) {
            Some((payer, request)) => self.room.take(payer, request).await?,
            None => Ok(None),
        };
        if cleared.is_ok() && wanted.is_guarded {
            self.claims.sync().await?;
        }
        let has_stalled = self.clock.now() > wanted.read_at + LONGEST_STALL;
        if cleared.is_ok() && (wanted.is_deferred || wanted.is_late || has_stalled) {
            let begin = |decision: &mut Decision| Ok(decision.start_clock(dispatch.call));
            match self.runs.transact(dispatch.run, Purpose::Command, begin).await {
                Ok(true) => {}
                Ok(false) | Err(Error::NotFound(_)) => {
                    return Ok(Err(Failure::terminal("the call was given up before it was sent")));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(cleared.map(|reserved| (share, reserved)))
    }

    async fn send(
        &self,
        run: RunId,
        wanted: &Wanted,
        prepared: &Prepared,
        mcp: Option<Box<McpUse>>,
        killed: Killed<'_, '_>,
    ) -> Result<Reply, Error> {
        if let Some(used) = mcp {
            let cut_off = self.until_cancelled(run, used.task, killed);
            return Box::pin(self.mcp.make(prepared, &used, cut_off)).await;
        }
        // A kill does not cut off a send, since only its reply names the remote task to cancel.
        Ok(tokio::select! {
            biased;
            reply = self.outside.make(prepared) => reply,
            Some(never) = OptionFuture::from(prepared.text.as_ref().map(|it| Box::pin(it.publish()))) => match never {},
            () = self.until_killed(run, killed), if wanted.intent == Intent::Perform => {
                Reply::unanswered(Cause::Killed.failure("the call was cut off").lost())
            }
        })
    }

    /// Resolves when the run is killed. `killed` signals a kill in this process, and the log is
    /// polled for a kill in any other.
    async fn until_killed(&self, id: RunId, killed: Killed<'_, '_>) {
        let elsewhere = self.runs.has_other_writers().then(|| {
            Box::pin(async move {
                loop {
                    tokio::time::sleep(CHECK_FOR_KILL).await;
                    if let Ok(true) = Box::pin(self.runs.glance(id, |run, _| run.is_killed)).await {
                        return;
                    }
                }
            })
        });
        tokio::select! {
            biased;
            () = killed => {}
            Some(()) = OptionFuture::from(elsewhere) => {}
        }
    }

    /// As `until_killed`, for an MCP call, which a timeout cancels too. Only the log says when time
    /// is up, so that the task ends by its own policy, and not by this call's outcome.
    async fn until_cancelled(&self, id: RunId, task: TaskNo, killed: Killed<'_, '_>) {
        let in_the_log = async {
            let mut wait = CHECK_FOR_TIMEOUT;
            loop {
                tokio::time::sleep(wait).await;
                let look = |run: &Run, _: &_| (run.cancels_mcp_call(task), run.next_deadline());
                let deadline = match Box::pin(self.runs.glance(id, look)).await {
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
}

fn uncalled(outcome: Outcome) -> PricedReply {
    PricedReply { outcome, usage: None }
}
