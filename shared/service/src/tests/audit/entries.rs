//! Permits and budgets: each entry is taken out again, and each limit is kept.

use std::collections::{BTreeMap, BTreeSet};

use convoke_engine::{Account, Intent, Run, Usage};
use convoke_runtime::ports::Cost;
use convoke_runtime::{CallNo, Millis, RunId, TaskId};
use serde::Deserialize;

use super::{Audit, Situation, require};
use crate::tests::jobs::Job;
use crate::tests::state::Handler;

const LEAKS: &str = "no permit or budget entry leaks";
const LIMITS: &str = "limits are kept";
const TOTALS: &str = "each cost is counted once";
/// A poll's permit lasts no longer than this until the log has it, and is left to lapse.
const BRIEF: Millis = 30_000;

/// What the audit reads of a ledger document.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Holders {
    running: BTreeMap<String, Millis>,
    reserved: BTreeMap<String, serde::de::IgnoredAny>,
    tokens: u64,
}

/// A task, its holder's name in a document, and that document.
type Entry = (TaskId, String, String);

#[derive(Default)]
pub(super) struct Entries {
    /// An entry that came too late for its run to take it out is the duty of one of the handlers
    /// that are named.
    held: BTreeMap<Entry, Option<BTreeSet<u64>>>,
    taken_out: BTreeSet<Entry>,
    permits: BTreeMap<String, BTreeMap<String, Millis>>,
    tokens: BTreeMap<String, u64>,
    /// After that, a limit may rightly be passed.
    has_permit_lapsed: bool,
    /// By budget, the calls and the tokens that the providers have billed.
    bills: BTreeMap<String, (u64, u64)>,
}

impl Audit {
    pub fn document_is(&mut self, key: &str, body: &[u8], now: Millis, skew: Millis) {
        if !key.starts_with("permits/") && !key.starts_with("budget/") {
            return;
        }
        let Holders { running, reserved, tokens } = serde_json::from_slice(body).unwrap();
        self.entries.tokens.insert(key.to_owned(), tokens);
        // A brief permit that takes the place of a lasting one is left to lapse too.
        let is_lasting = |until: &Millis| *until > now + skew + BRIEF;
        let earlier = self.entries.permits.get(key).cloned().unwrap_or_default();
        let is_there = |holder: &String| {
            running.get(holder).is_some_and(|it| is_lasting(it) || earlier.get(holder) == Some(it))
                || reserved.contains_key(holder)
        };
        let gone = self
            .entries
            .held
            .extract_if(.., |(_, holder, name), _| name == key && !is_there(holder));
        self.entries.taken_out.extend(gone.map(|(entry, _)| entry));
        let lasting = running.iter().filter(|(_, until)| is_lasting(until));
        for holder in lasting.map(|(holder, _)| holder).chain(reserved.keys()) {
            let (task, call) = holder
                .split_once('#')
                .map_or((&**holder, None), |(task, call)| (task, call.parse().ok()));
            let entry @ (task, ..) = &(task.parse().unwrap(), holder.clone(), key.to_owned());
            let authors = self.possible_authors(*task, call);
            let is_late = authors.iter().any(|&handler| match call {
                None => {
                    self.task(*task).is_some_and(|task| !task.is_open())
                        && (handler.dispatch.is_some() || !self.owes_release(*task))
                }
                // A lease lapsed, and two live workers have the one call.
                Some(_) => {
                    !self.calls.is_held_by(handler)
                        || self.calls.has_lease_lapsed() && self.entries.taken_out.contains(entry)
                }
            });
            let late = is_late.then(|| authors.iter().map(|it| it.number).collect());
            // One write may hold both its release and a late handler's taking it again.
            let is_renewed =
                is_late && call.is_none() && earlier.get(holder) != running.get(holder);
            if is_renewed || !self.entries.held.contains_key(entry) {
                self.entries.held.insert(entry.clone(), late);
            }
        }
        self.entries.permits.insert(key.to_owned(), running);
        self.entries.has_permit_lapsed |= earlier.values().any(|&until| until <= now + skew);
        // A poll's permit may also lapse before it is written.
        let has_stalled =
            |(poll, job): &(Handler, Job)| matches!(job, Job::Poll(_)) && poll.began + BRIEF <= now;
        self.entries.has_permit_lapsed |= self.jobs.values().any(has_stalled);
    }

    /// One handler writes the changes of all in its process that waited with it.
    fn possible_authors(&self, task: TaskId, call: Option<CallNo>) -> Vec<Handler> {
        let is_author = |(handler, job): &&(Handler, Job)| {
            let concerns_task = match call {
                Some(call) => {
                    handler.dispatch.is_some_and(|it| (it.run, it.call) == (task.run, call))
                }
                None => matches!(job, Job::Poll(_)) || job.subject() == Some(task.run),
            };
            concerns_task && Handler::current().is_some_and(|it| it.process == handler.process)
        };
        self.jobs.values().filter(is_author).map(|(handler, _)| *handler).collect()
    }

    fn owes_release(&self, id: TaskId) -> bool {
        let mut calls = self.run(id.run).into_iter().flat_map(|run| run.calls.values());
        calls.any(|call| call.task == Some(id.task) && call.intent == Intent::Release)
    }

    pub(super) fn check_entries(&mut self, id: RunId) {
        let Some(run) = self.run(id) else { return };
        let is_done = run.is_over() && run.calls.is_empty();
        let mut held = self.entries.held.iter().filter(|_| is_done);
        let left = held.find(|((task, ..), late)| task.run == id && late.is_none());
        require!(self, LEAKS, left.is_none(), "run {id} is over, and left {left:?}");
        // A TaskDef that is named `…-of-one` has a concurrency limit of 1.
        let open = self.runs().flat_map(|run| run.open_tasks().map(|(_, task)| task));
        let limited = open.filter(|it| it.started.is_some() && it.spec.name.ends_with("-of-one"));
        let names: Vec<_> = limited.map(|task| task.spec.name.clone()).collect();
        let is_kept = names.iter().collect::<BTreeSet<_>>().len() == names.len();
        require!(self, LIMITS, is_kept || self.entries.has_permit_lapsed, "{names:?} all run");
    }

    pub(super) fn check_late_entries(&mut self, handler: Handler) {
        let was_last = |late: &mut BTreeSet<u64>| late.remove(&handler.number) && late.is_empty();
        let mut held = self.entries.held.iter_mut();
        let left =
            held.find_map(|(entry, late)| late.as_mut().is_some_and(was_last).then_some(entry));
        let left = left.cloned();
        // The release that its run still owes is to take it out.
        if let Some(entry) = left.clone().filter(|(task, ..)| self.owes_release(*task)) {
            self.entries.held.insert(entry, None);
            return;
        }
        require!(self, LEAKS, left.is_none(), "handler {} left {left:?}", handler.number);
    }

    /// After a lapsed lease a call may have two outcomes, and the log and the ledger one each.
    pub(super) fn check_balances(&mut self) {
        let runs = self.replicas.values().map(|replica| &replica.journal);
        if self.calls.has_lease_lapsed() || runs.clone().any(|journal| journal.is_removed) {
            return;
        }
        let owed =
            runs.map(|it| it.run.usage().tokens() * it.run.inheritance.accounts.len() as u64);
        let (owed, charged) = (owed.sum::<u64>(), self.entries.tokens.values().sum::<u64>());
        require!(self, LIMITS, owed == charged, "{owed} tokens were used, and {charged} charged");
    }

    pub fn check_totals(&mut self, totals: &[Cost]) {
        let sum = |each: Vec<Usage>| each.into_iter().fold(Usage::default(), Usage::plus);
        let tasks = self.replicas.values().flat_map(|it| it.journal.run.tasks.iter());
        let spent = sum(tasks.filter_map(|task| task.usage).collect());
        let counted = sum(totals.iter().map(|cost| cost.usage).collect());
        require!(self, TOTALS, spent == counted, "{spent:?} was spent, and {counted:?} counted");
    }

    pub fn model_billed(&mut self, task: TaskId, used: u64) {
        // No budget stops an undo.
        let is_bound = |run: &&Run| !run.tasks[task.task].is_in_undo && !run.inheritance.is_in_undo;
        let Some(run) = self.run(task.run).filter(is_bound) else { return };
        let (accounts, is_raised) = (run.inheritance.accounts.clone(), !run.raise.is_empty());
        self.met.extend(is_raised.then_some(Situation::RaisedBudgetIsUsed));
        for Account { id, .. } in accounts {
            let bill = self.entries.bills.entry(id.stored_name()).or_default();
            *bill = (bill.0 + 1, bill.1 + used);
            let (calls, tokens) = *bill;
            // A raise reaches the runs of a tree one by one.
            let known = self.replicas.values().flat_map(|it| &it.journal.run.inheritance.accounts);
            let is_kept = known.filter(|it| it.id == id).any(|Account { budget, .. }| {
                budget.model_calls.is_none_or(|most| calls <= most)
                    && budget.tokens.is_none_or(|most| tokens <= most)
            });
            require!(self, LIMITS, is_kept, "{id} made {calls} calls, of {tokens} tokens");
        }
    }
}
