//! The appends that move a run to another deployment. A frozen run takes no transaction and makes
//! no call.

use std::time::Duration;

use convoke_engine::{Intent, PendingCall, Run, RunId};
use convoke_plan::TaskKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Runs;
use super::journal::{Commit, Journal};
use super::loading::Extent;
use super::wake::GRACE;
use crate::base::{Error, encode};
use crate::ports::Written;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Imported {
    /// A run stays frozen until it is thawed.
    Stored,
    /// The run is here already, and may have gone on since.
    Present,
    /// Time ran out, and the same request takes it further.
    Partly,
}

/// What this deployment has under a run's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Absent,
    /// A run of another namespace.
    Foreign,
    Frozen,
    Live,
}

/// A run is not frozen during such a call, which could start a run that its log never records.
fn may_start_a_run(run: &Run, call: &PendingCall) -> bool {
    match call.intent {
        Intent::Send | Intent::Compensate { .. } => true,
        Intent::Perform => {
            call.task.is_some_and(|it| run.tasks[it].kind() == TaskKind::StartWorkflow)
        }
        _ => false,
    }
}

/// The error for a conflict on an append that moves a run.
pub fn another_writer(id: RunId) -> Error {
    Error::Unavailable(format!("run {id} has another writer; try again"))
}

impl Runs {
    pub async fn presence(&self, id: RunId) -> Result<Presence, Error> {
        let presence = |journal: &Journal| match (journal.exists(), journal.is_frozen) {
            (true, _) if !self.sees(&journal.run) => Presence::Foreign,
            (_, true) => Presence::Frozen,
            (true, false) => Presence::Live,
            (false, false) => Presence::Absent,
        };
        self.peek(id, presence).await
    }

    /// The run as its log folds, and the stored commits that hold events.
    pub async fn history(&self, id: RunId) -> Result<(Journal, Vec<Vec<u8>>), Error> {
        let (journal, history) = self.load_history(id).await?;
        self.visible(&journal)?;
        Ok((journal, history))
    }

    async fn load_history(&self, id: RunId) -> Result<(Journal, Vec<Vec<u8>>), Error> {
        let (mut journal, mut history) = (Journal::new(id), Vec::new());
        for body in self.shared.log.read(id, 0).await? {
            let commit = Commit::read(id, &body)?;
            journal.fold_commit(&commit, &body)?;
            history.extend((!commit.events.is_empty()).then_some(body));
        }
        Ok((journal, history))
    }

    /// Freezes the run and gives `look`'s result, or `None` if it cannot be frozen just now.
    pub async fn try_to_freeze<T>(
        &self,
        id: RunId,
        look: impl FnOnce(&Run) -> T,
    ) -> Result<Option<T>, Error> {
        let slot = self.shared.cache.slot(id);
        let mut cached = slot.journal.lock().await;
        let mut journal = self.caught_up(id, cached.take(), Extent::Whole).await?;
        let (run, now) = (self.visible(&journal)?, self.shared.clock.now());
        let seen = look(run);
        if !journal.is_frozen {
            let log = &*self.shared.log;
            if run.calls.values().any(|call| may_start_a_run(run, call))
                || journal.append(log, Commit::freezing(now), now + GRACE).await? != Written::Done
            {
                return Ok(None);
            }
            self.shared.wake.set(id, journal.seq, None).await?;
        }
        self.shared.cache.reweigh(&journal);
        *cached = Some(journal);
        Ok(Some(seen))
    }

    /// Thaws the run, provided that it has `commits` commits with events. Says whether it is over.
    pub async fn thaw(&self, id: RunId, commits: usize) -> Result<bool, Error> {
        let (mut journal, history) = self.load_history(id).await?;
        let is_over = self.visible(&journal)?.is_over();
        if journal.is_frozen {
            if history.len() != commits {
                return Err(Error::Conflict(format!(
                    "run {id} has {} commits here, not {commits}: import its newest export",
                    history.len()
                )));
            }
            let (log, now) = (&*self.shared.log, self.shared.clock.now());
            if journal.append(log, Commit::thawing(now), now + GRACE).await? == Written::Conflict {
                return Err(another_writer(id));
            }
        }
        Ok(is_over)
    }

    /// Appends those of the commits that are not here yet, for no longer than `longest`. The caller
    /// has checked that they fold to a run of this namespace.
    pub async fn import(
        &self,
        id: RunId,
        history: &[Commit<'_>],
        longest: Duration,
    ) -> Result<Imported, Error> {
        let (journal, here) = self.load_history(id).await?;
        self.check_agrees(&journal, &here, history)?;
        if journal.exists() && !journal.is_frozen {
            return Ok(Imported::Present);
        }
        let freezing = (!journal.is_frozen).then(|| Commit::freezing(self.shared.clock.now()));
        let (commits, started) = (freezing.iter().chain(&history[here.len()..]), Instant::now());
        for (commit, seq) in commits.zip(journal.seq..) {
            if started.elapsed() >= longest {
                return Ok(Imported::Partly);
            }
            if self.shared.log.append(id, seq, encode(commit)?, None).await? == Written::Conflict {
                return Err(another_writer(id));
            }
        }
        self.shared.cache.slot(id).commits.send_replace(());
        Ok(Imported::Stored)
    }

    /// One history must be a prefix of the other, and only a frozen run can take more commits.
    fn check_agrees(
        &self,
        journal: &Journal,
        here: &[Vec<u8>],
        history: &[Commit],
    ) -> Result<(), Error> {
        let id = journal.run.id;
        let refuse = |why: &str| Err(Error::Conflict(format!("run {id} {why}")));
        if journal.is_removed || journal.exists() && !self.sees(&journal.run) {
            return refuse("has an id that was used here, and cannot be used again");
        }
        for (stored, commit) in here.iter().zip(history) {
            let stored = Commit::read(id, stored)?;
            if (stored.at, &stored.events) != (commit.at, &commit.events) {
                return refuse("is here already, and has gone another way than in the file");
            }
        }
        match journal.is_frozen {
            true if here.len() > history.len() => {
                refuse("has been moved away since this file was made: import its newest export")
            }
            false if journal.exists() && here.len() < history.len() => {
                refuse("is here already, and is behind the file: first export it with --move")
            }
            _ => Ok(()),
        }
    }
}
