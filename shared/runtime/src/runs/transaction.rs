//! A transaction on a run: load, decide, commit, act.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Decided, Decision, Effect, Millis, Refusal, RunId};
use convoke_plan::Plan;

use super::Runs;
use super::journal::{Commit, Journal};
use super::loading::Extent;
use super::outbox::Outbox;
use super::wake::{GRACE, OVERDUE, may_rest};
use crate::base::Error;
use crate::ports::{Dispatch, Written};

const MOST_CONFLICTS: u32 = 40;

pub enum Purpose {
    /// A caller's request.
    Command,
    /// The run may not exist yet, and then gets this plan. With `is_fresh` it is known not to. With
    /// `is_awaited`, the caller is to call `list_if_open` soon.
    Start { plan: Arc<Plan>, is_fresh: bool, is_awaited: bool },
    /// The run changes to this plan.
    Restart(Arc<Plan>),
    /// Signals from a queue.
    Delivery,
    /// Outcomes from this process's workers. After a conflict it gives up rather than try again. With
    /// `is_alone`, no other is likely to have written, so the cached run is tried before the log is read.
    Report { is_alone: bool },
    /// Messages may have been lost, so every effect that the run is owed is sent again.
    Resend,
    /// The run's wake record is due. With `resends` it is also a `Resend`.
    Nudge { resends: bool },
}

impl Purpose {
    /// If sending effects fails, a queue delivery returns the error, so that it is delivered again.
    /// A caller gets no error, or it would repeat a committed change; the sweeper sends the
    /// effects.
    fn on_send_failure(&self, run: RunId, error: Error) -> Result<(), Error> {
        match self {
            Self::Delivery | Self::Report { .. } | Self::Resend | Self::Nudge { .. } => {
                return Err(error);
            }
            Self::Command | Self::Start { .. } | Self::Restart(_) => {}
        }
        tracing::warn!(%run, %error, "a transaction was committed, and sending is left to the sweeper");
        Ok(())
    }
}

/// Whether the decision, or anything that might be sent after it, meets a miss. After the commit
/// that would be too late.
fn needs_history(journal: &Journal, decided: &Decided, at: Millis) -> bool {
    let run = &journal.run;
    if !run.tasks.is_whole() && !run.tasks.has_missed() {
        may_rest(run, at);
        Outbox::new(journal, run.with_all_owed(decided.effects.clone(), Millis::MAX), at);
    }
    run.tasks.has_missed()
}

impl Runs {
    /// Lets `change` give the run a signal or a command, moves the run on, and returns once that is durable.
    /// `change` runs again if another writer commits first.
    pub async fn transact<T>(
        &self,
        id: RunId,
        purpose: Purpose,
        change: impl FnMut(&mut Decision) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.transact_keeping_calls(id, purpose, change).await.map(|(result, _)| result)
    }

    /// A transaction that a caller asks for, and that the engine may refuse.
    pub async fn command(
        &self,
        id: RunId,
        command: impl Fn(&mut Decision) -> Result<(), Refusal>,
    ) -> Result<(), Error> {
        self.transact(id, Purpose::Command, |decision| Ok(command(decision)?)).await
    }

    /// For a `Report`, it also gives the calls that are left for the worker to make or send.
    pub(super) async fn transact_keeping_calls<T>(
        &self,
        id: RunId,
        purpose: Purpose,
        mut change: impl FnMut(&mut Decision) -> Result<T, Error>,
    ) -> Result<(T, Vec<Dispatch>), Error> {
        let is_report = matches!(purpose, Purpose::Report { .. });
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let mut extent = Extent::Present;
        for conflicts in 0..MOST_CONFLICTS {
            let may_guess = conflicts == 0 && matches!(purpose, Purpose::Report { is_alone: true });
            let guess = cached.take_if(|it| may_guess && !it.is_frozen && it.exists());
            let is_guess = guess.is_some();
            let mut journal = match (guess, &purpose) {
                (Some(guess), _) => guess,
                (_, Purpose::Start { is_fresh: true, .. }) if conflicts == 0 => Journal::new(id),
                _ => self.caught_up(id, cached.take(), extent).await?,
            };
            if journal.is_frozen && (!journal.exists() || self.sees(&journal.run)) {
                return Err(Error::Frozen(id));
            }
            let plan = match &purpose {
                Purpose::Start { plan, .. } if !journal.run.is_started() && !journal.is_removed => {
                    plan.clone()
                }
                Purpose::Restart(plan) if self.visible(&journal).is_ok() => plan.clone(),
                _ => self.shared.catalog.plan_of(&self.visible(&journal)?.start).await?,
            };
            let cx = self.shared.decider.context(&plan, self.shared.clock.now(), journal.bytes);
            let mut decision = Decision::new(&mut journal.run, cx);
            let result = change(&mut decision);
            if result.is_ok() {
                self.shared.decider.advance_stored(&mut decision).await;
            }
            let (at, decided) = (decision.now(), decision.finish());
            if needs_history(&journal, &decided, at) {
                extent = Extent::Whole;
                continue;
            }
            // Only an append would prove the guess right.
            if is_guess && decided.events.is_empty() {
                continue;
            }
            let result = match result {
                Ok(result) => result,
                Err(refusal) => {
                    *cached = decided.events.is_empty().then_some(journal);
                    return Err(refusal);
                }
            };
            if let Some(mut outbox) =
                self.commit(&mut journal, &plan, &purpose, at, decided).await?
            {
                self.shared.cache.reweigh(&journal);
                if journal.run.is_killed {
                    slot.killed.notify_waiters();
                }
                *cached = Some(journal);
                drop(cached);
                slot.commits.send_replace(());
                let kept = if is_report { outbox.take_calls() } else { Vec::new() };
                self.shared
                    .sender
                    .send(outbox)
                    .await
                    .or_else(|error| purpose.on_send_failure(id, error))?;
                return Ok((result, kept));
            }
            if is_report && !is_guess {
                break;
            }
            let jitter = fastrand::u64(..256);
            tokio::time::sleep(Duration::from_millis(jitter * u64::from(conflicts.min(16)) / 16))
                .await;
        }
        Err(Error::Unavailable(format!("run {id} is being changed by too many writers; try again")))
    }

    /// Gives what is to be sent, or `None` if another writer committed first.
    async fn commit(
        &self,
        journal: &mut Journal,
        plan: &Plan,
        purpose: &Purpose,
        at: Millis,
        Decided { events, mut effects }: Decided,
    ) -> Result<Option<Outbox>, Error> {
        let now = self.shared.clock.now();
        let is_nudge = matches!(purpose, Purpose::Nudge { .. });
        let rests = (is_nudge || journal.run.is_over()) && may_rest(&journal.run, now);
        // Putting a run to rest (see `wake`) takes a commit even with no events. That fences off a
        // writer that has set the wake record and is yet to append.
        let appends = !events.is_empty() || is_nudge && rests;
        if appends {
            let stored = journal.run.to_store(&events);
            let commit = Commit::new(at, &stored, rests);
            if journal.append(&*self.shared.log, commit, now + GRACE).await? == Written::Conflict {
                return Ok(None);
            }
            if journal.bytes >= journal.snapshot_due
                && let Err(error) = Box::pin(self.shared.snapshots.take(journal)).await
            {
                tracing::warn!(run = %journal.run.id, %error, "a snapshot was not stored");
            }
            if let Some(observer) = &self.shared.observer {
                observer.committed(&journal.run, plan, &events);
            }
        }
        let overdue = match purpose {
            Purpose::Resend | Purpose::Nudge { resends: true } => Some(Millis::MAX),
            Purpose::Nudge { resends: false } => Some(now.saturating_sub(OVERDUE)),
            // An earlier transaction may have failed to send something, and no nudge will follow.
            _ if rests && appends => Some(Millis::MAX),
            _ => None,
        };
        if let Some(overdue) = overdue {
            effects = journal.run.with_all_owed(effects, overdue);
        }
        // Most such runs end at once, and then pay for one summary and not two.
        if matches!(purpose, Purpose::Start { is_awaited: true, .. })
            && !journal.run.status.is_final()
        {
            effects.retain(|effect| *effect != Effect::Summarize);
        }
        let mut outbox = Outbox::new(journal, effects, now);
        if rests && journal.is_resting && overdue.is_some() {
            outbox.rest(&journal.run);
        } else if is_nudge {
            outbox.wake_at(now + GRACE);
        }
        Ok(Some(outbox))
    }
}
