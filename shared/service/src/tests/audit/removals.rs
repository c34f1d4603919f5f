//! Retention takes only whole trees that ended long ago, and a removed run leaves only a tombstone.

use std::collections::BTreeMap;

use convoke_runtime::ports::Summary;
use convoke_runtime::runs::Commit;
use convoke_runtime::{Millis, Run, RunId};

use super::{Audit, Situation, require};
use crate::tests::jobs::Job;

const KEEPS: &str = "retention takes only old trees";
const EXPIRES: &str = "retention takes every old tree";
const GONE: &str = "a removed run is gone";

impl Audit {
    /// The run has just got its tombstone. `now` is the latest that any process's clock shows.
    pub(super) fn check_removal(&mut self, id: RunId, now: Millis) {
        let run = &self.replicas[&id].journal.run;
        require!(self, GONE, run.is_over(), "run {id} was removed with work under way");
        if !matches!(self.job(), Some(Job::Sweep | Job::Recover)) {
            self.met.insert(Situation::UserRemovesRun);
            return;
        }
        let is_old = self.retention.is_some_and(|kept| run.updated + kept < now);
        require!(self, KEEPS, is_old, "run {id} last changed at {}, and it is {now}", run.updated);
        if let Some(origin) = run.start.origin.filter(|_| !run.start.is_successor) {
            self.met.insert(Situation::RetentionRemovesChild);
            require!(self, KEEPS, self.run(origin.run).is_none(), "run {id} went before {origin}");
        }
        // A fork also names the children that it keeps, which stay its original's.
        let is_own = |child: &Run| {
            !child.start.is_successor && child.start.origin.is_some_and(|origin| origin.run == id)
        };
        let is_named =
            |child: &Run| run.tasks.iter().any(|it| run.possible_child(it) == Some(child.id));
        let is_open = |child: &&Run| !child.status.is_final() && is_own(child) && is_named(child);
        // A user may reopen a child after the sweep has looked at it.
        let open =
            self.runs().find(is_open).map(|child| child.id).filter(|_| self.reopened.is_empty());
        require!(self, KEEPS, open.is_none(), "run {id} went while its child {open:?} was open");
    }

    /// Once nothing more happens.
    pub fn check_erased(
        &mut self,
        logs: &BTreeMap<RunId, Vec<Vec<u8>>>,
        index: &BTreeMap<RunId, Summary>,
    ) {
        for (&id, _) in self.replicas.iter().filter(|(_, replica)| replica.journal.is_removed) {
            let is_erased =
                logs[&id].iter().all(|body| Commit::read(id, body).unwrap().events.is_empty());
            require!(self, GONE, is_erased, "the log of run {id} still has events");
            require!(self, GONE, !index.contains_key(&id), "run {id} is still listed");
        }
    }

    /// Once every run is past its retention, and has been swept.
    pub fn check_expired(&mut self) {
        let left = self.runs().next().map(|run| run.id);
        require!(self, EXPIRES, left.is_none(), "{left:?} is kept");
    }
}
