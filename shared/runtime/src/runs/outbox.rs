//! Turns a committed decision's effects into messages and writes, and sends them.

use std::sync::Arc;

use convoke_engine::{CallNo, Effect, Intent, Millis, PendingCall, Run, RunId};

use super::journal::Journal;
use super::pools::pool;
use super::wake::{HORIZON, LEAD};
use crate::base::Error;
use crate::ports::{
    Backend, Claims, Dispatch, Envelope, Index, Message, Offer, Queues, Signal, Summary, Wake,
    claim_key,
};
use crate::stores::{Offers, Route};
use crate::views::{child_outcome, summary};

/// An outbox is filled while the run is locked, and sent after it is unlocked.
pub(super) struct Outbox {
    run: RunId,
    seq: u64,
    envelopes: Vec<Envelope>,
    offers: Vec<(Route, Millis, CallNo)>,
    withdrawn: Vec<Offer>,
    spent_claims: Vec<String>,
    summary: Option<Summary>,
    notice: Option<(RunId, Signal)>,
    /// `None` leaves the wake record as it is, and `Some(None)` removes it.
    wake: Option<Option<Millis>>,
}

impl Outbox {
    pub fn new(journal: &Journal, effects: Vec<Effect>, now: Millis) -> Self {
        let run = &journal.run;
        let mut outbox = Self {
            run: run.id,
            seq: journal.seq,
            envelopes: Vec::new(),
            offers: Vec::new(),
            withdrawn: Vec::new(),
            spent_claims: Vec::new(),
            summary: None,
            notice: None,
            wake: None,
        };
        for effect in effects {
            match effect {
                Effect::Call(number) => outbox.call(journal, number, now),
                Effect::Close(number, call) => outbox.close(run, number, &call),
                Effect::Timer(at) if at > now + HORIZON => {}
                Effect::Timer(at) => {
                    let timer = Signal::Timer { at }.to(run.id);
                    outbox.envelopes.push(Envelope { delay: at.saturating_sub(now), ..timer });
                }
                Effect::Continue => outbox.envelopes.push(Signal::Continue.to(run.id)),
                Effect::Summarize => outbox.summary = Some(summary(run, journal.seq)),
                Effect::NotifyParent => outbox.notice = parent_notice(run, None),
                Effect::Hint(watcher) => {
                    outbox.envelopes.push(Signal::Hint { task: watcher.task }.to(watcher.run));
                }
            }
        }
        outbox
    }

    fn call(&mut self, journal: &Journal, number: CallNo, now: Millis) {
        let run = &journal.run;
        let Some(call) = run.calls.get(&number) else { return };
        let dispatch = Dispatch { run: run.id, call: number, tries: 0, pool: pool(journal, call) };
        match (&call.intent, call.task) {
            (Intent::Offer, Some(task)) => {
                self.offers.push((Route::of(run, task), call.since, number))
            }
            (Intent::Poll { first, .. } | Intent::Deliver { after: first, .. }, _) => {
                self.envelopes
                    .push(dispatch.after((call.since + first).saturating_sub(now).min(*first)));
            }
            _ => self.envelopes.push(dispatch.after(0)),
        }
    }

    fn close(&mut self, run: &Run, number: CallNo, call: &PendingCall) {
        match (&call.intent, call.task) {
            (Intent::Offer, Some(task)) => {
                let offer = |queue| Offer { queue, since: call.since, run: run.id, call: number };
                self.withdrawn.extend(Route::of(run, task).queues().map(offer));
            }
            (intent, _) if intent.may_be_claimed() => {
                self.spent_claims.push(claim_key(run.id, number))
            }
            _ => {}
        }
    }

    /// Takes out the calls that are due now, unless they are too many for one worker.
    pub fn take_calls(&mut self) -> Vec<Dispatch> {
        const MOST: usize = 8;
        let due = |envelope: &Envelope| match envelope.message {
            Message::Dispatch(dispatch) if envelope.delay == 0 => Some(dispatch),
            _ => None,
        };
        let calls: Vec<Dispatch> = self.envelopes.iter().filter_map(due).collect();
        if calls.len() > MOST {
            return Vec::new();
        }
        self.envelopes.retain(|envelope| due(envelope).is_none());
        calls
    }

    pub fn wake_at(&mut self, at: Millis) {
        self.wake = Some(Some(at));
    }

    pub fn rest(&mut self, run: &Run) {
        // A child's wake record must stay until its parent has the result, so the parent clears it.
        match parent_notice(run, Some(self.seq)).filter(|_| run.status.is_final()) {
            Some(notice) => self.notice = Some(notice),
            None => self.wake = Some(run.next_deadline().map(|at| at.saturating_sub(LEAD))),
        }
    }
}

/// The parent, and what tells it how the child ended.
pub fn parent_notice(child: &Run, settles: Option<u64>) -> Option<(RunId, Signal)> {
    let parent = child.start.parent?;
    let outcome = child_outcome(child, parent);
    let signal = Signal::ChildEnded { task: parent.task, child: child.id, outcome, settles };
    Some((parent.run, signal))
}

pub(super) struct Sender {
    queues: Arc<dyn Queues>,
    index: Arc<dyn Index>,
    claims: Arc<dyn Claims>,
    wake: Arc<dyn Wake>,
    offers: Arc<Offers>,
}

impl Sender {
    pub fn new(backend: &Backend, offers: Arc<Offers>) -> Self {
        let Backend { queues, index, claims, wake, .. } = backend.clone();
        Self { queues, index, claims, wake, offers }
    }

    /// Takes away what a run's calls have left outside its log.
    pub async fn erase(&self, run: &Run) -> Result<(), Error> {
        self.claims.erase(run.id, run.calls_made()).await?;
        self.offers.forget_domains(run).await
    }

    /// The wake record is postponed last, so that after any failure the sweeper still finds the run.
    pub async fn send(&self, outbox: Outbox) -> Result<(), Error> {
        let messages = async {
            if !outbox.envelopes.is_empty() {
                self.queues.send(outbox.envelopes).await?;
            }
            Ok::<(), Error>(())
        };
        let summary = async {
            if let Some(summary) = outbox.summary {
                self.index.put(summary).await?;
            }
            Ok(())
        };
        let board = async {
            if !outbox.offers.is_empty() {
                self.offers.post(outbox.run, outbox.offers).await?;
            }
            if !outbox.withdrawn.is_empty() {
                self.offers.remove(outbox.withdrawn).await?;
            }
            Ok(())
        };
        let (messages, summary, board) = tokio::join!(messages, summary, board);
        messages.and(summary).and(board)?;
        if !outbox.spent_claims.is_empty() {
            self.claims.forget(outbox.spent_claims);
        }
        if let Some((parent, signal)) = outbox.notice {
            self.queues.send(vec![signal.to(parent)]).await?;
        }
        if let Some(at) = outbox.wake {
            self.wake.set(outbox.run, outbox.seq, at).await?;
        }
        Ok(())
    }
}
