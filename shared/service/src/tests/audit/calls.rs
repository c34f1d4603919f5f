//! What other people's services may be asked, and how often.

use std::collections::{BTreeMap, BTreeSet};

use convoke_calls::Request;
use convoke_calls::agent::Action;
use convoke_engine::{Intent, Verdict};
use convoke_runtime::ports::Claim;
use convoke_runtime::{CallNo, Outcome, RunId, TaskId};

use super::family::ORPHANS;
use super::{Audit, require};
use crate::tests::outside::{ONLY_ONCE, action, is_safe_to_repeat};
use crate::tests::state::Handler;
use crate::tests::weather::Weather;

pub(super) const ONCE: &str = "no recorded call is made again";
pub(super) const IN_DOUBT: &str = "no messageId changes in doubt";

type Key = (RunId, CallNo);

#[derive(Default)]
struct History {
    /// The handler that took its claim last.
    holder: u64,
    /// Once a lease has lapsed the call is in doubt, and its attempt may make another.
    lapses: usize,
    made: usize,
    is_recorded: bool,
}

/// What an agent has told Convoke of a message.
#[derive(Default)]
struct Reported {
    /// The handlers that were told of its remote task, each with its call.
    named_to: Vec<(u64, Key)>,
    /// The calls that got no answer, at least once.
    unanswered: BTreeSet<Key>,
    has_failed: bool,
    /// Its end was reported, or it was asked to stop.
    is_dealt_with: bool,
}

#[derive(Default)]
pub(super) struct Calls {
    histories: BTreeMap<Key, History>,
    /// The handlers whose call had its outcome, or was given up, before they claimed it.
    pub forbidden: BTreeSet<u64>,
    /// The handlers that recorded an outcome.
    recorders: BTreeSet<u64>,
    by_attempt: BTreeMap<TaskId, BTreeSet<CallNo>>,
    /// By idempotency key, which all attempts of a task share.
    message_ids: BTreeMap<String, BTreeSet<String>>,
    messages: BTreeMap<String, Reported>,
}

impl Calls {
    pub fn is_held_by(&self, handler: Handler) -> bool {
        key(handler).and_then(|key| self.histories.get(&key)).map(|it| it.holder)
            == Some(handler.number)
    }

    pub fn has_lease_lapsed(&self) -> bool {
        self.histories.values().any(|history| history.lapses > 0)
    }

    fn is_recorded(&self, key: &Key) -> bool {
        self.histories.get(key).is_some_and(|history| history.is_recorded)
    }
}

fn key(handler: Handler) -> Option<Key> {
    handler.dispatch.map(|dispatch| (dispatch.run, dispatch.call))
}

fn current() -> Option<(Handler, Key)> {
    Handler::current().and_then(|handler| Some((handler, key(handler)?)))
}

fn message_of(request: &Request) -> Option<&String> {
    action(request).map(|action| match action {
        Action::Send { message, .. } => &message.id,
        Action::Poll { remote } | Action::Cancel { remote } => remote,
    })
}

impl Audit {
    pub fn began(&mut self, handler: Handler) {
        let Some(key @ (run, call)) = key(handler) else { return };
        let intent = self.run(run).and_then(|run| run.calls.get(&call)).map(|call| &call.intent);
        if self.calls.is_recorded(&key) || !matches!(intent, Some(Intent::Perform | Intent::Send)) {
            self.calls.forbidden.insert(handler.number);
        }
    }

    pub fn claimed(&mut self, claim: &Claim, takes_over: bool, weather: &Weather) {
        let Some((handler, key)) = current() else { return };
        self.began(handler);
        let history = self.calls.histories.entry(key).or_default();
        if matches!(claim, Claim::Taken | Claim::Retaken) {
            history.holder = handler.number;
        }
        history.lapses += usize::from(takes_over);
        let is_excused = !takes_over || weather.breaks_leases();
        require!(self, ONCE, is_excused, "the lease on {key:?} lapsed, although nothing failed");
    }

    pub fn recorded(&mut self) {
        if let Some((handler, key)) = current() {
            self.calls.recorders.insert(handler.number);
            self.calls.histories.entry(key).or_default().is_recorded = true;
        }
    }

    pub fn called(&mut self, request: &Request) {
        let Some((handler, key @ (_, call))) = current() else { return };
        self.call_is_sent(key.0, call);
        if is_safe_to_repeat(request) {
            return;
        }
        let task = request.task;
        self.check_not_stopped(handler, task);
        let is_allowed = !self.calls.forbidden.contains(&handler.number);
        require!(self, ONCE, is_allowed, "task {task} made a call that was answered or given up");
        let history = self.calls.histories.entry(key).or_default();
        history.made += 1;
        let made = history.made;
        require!(self, ONCE, made == 1, "task {task} made call {call} again");
        self.calls.by_attempt.entry(task).or_default().insert(call);
        let calls = &self.calls.by_attempt[&task];
        let has_lapsed = |call: &CallNo| self.calls.histories[&(task.run, *call)].lapses > 0;
        let (count, repeats) =
            (calls.len(), calls.iter().rev().skip(1).filter(|it| !has_lapsed(it)));
        // With `on_doubt: ask`, a person may have a lost call made again.
        let verdicts = self.task(task).map(|it| it.verdicts()).unwrap_or_default();
        let is_excused =
            repeats.count() <= verdicts.iter().filter(|it| **it == Verdict::Approved).count();
        require!(self, ONCE, is_excused, "task {task} made {count} calls, and no lease lapsed");
        let may_repeat = request.call.urls() != [ONLY_ONCE];
        require!(self, ONCE, may_repeat || count == 1, "task {task} repeated a call in doubt");
        if let Some(id) = message_of(request) {
            let was_denied = self.was_denied(task);
            let ids = self.calls.message_ids.entry(request.idempotency_key.clone()).or_default();
            let has_failed = |id: &&String| self.calls.messages[*id].has_failed;
            let live = ids.iter().find(|id| !has_failed(id)).filter(|_| !ids.contains(id));
            require!(
                self,
                IN_DOUBT,
                live.is_none() || was_denied,
                "task {task} sent {id} after {live:?}"
            );
            ids.insert(id.clone());
        }
    }

    pub fn replied(&mut self, request: &Request, outcome: &Outcome) {
        let Some(id) = message_of(request) else { return };
        let reported = self.calls.messages.entry(id.clone()).or_default();
        reported.is_dealt_with |= matches!(action(request), Some(Action::Cancel { .. }));
        match outcome {
            Outcome::Working { .. } => {
                reported.named_to.extend(current().map(|(it, key)| (it.number, key)))
            }
            Outcome::Completed(_) => reported.is_dealt_with = true,
            Outcome::Failed(failure) if failure.confirmed => {
                (reported.has_failed, reported.is_dealt_with) = (true, true)
            }
            Outcome::Failed(_) => reported.unanswered.extend(current().map(|(_, key)| key)),
            Outcome::Unchanged => {}
        }
    }

    /// A remote task that only a lost reply named cannot be cancelled, and is not counted. A call
    /// that a lapsed lease gave two outcomes loses one of them.
    pub(super) fn check_remote_tasks(&mut self) {
        let is_left = |reported: &Reported| {
            let is_known = |(handler, key): &(u64, Key)| {
                self.calls.recorders.contains(handler)
                    && self.run(key.0).is_some()
                    && !reported.unanswered.contains(key)
            };
            !reported.is_dealt_with && reported.named_to.iter().any(is_known)
        };
        let left =
            self.calls.messages.iter().find(|(_, reported)| is_left(reported)).map(|(id, _)| id);
        require!(self, ORPHANS, left.is_none(), "the remote task {left:?} was left running");
    }
}
