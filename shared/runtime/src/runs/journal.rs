//! A run's log as this process knows it: the commits, and the state that they fold to.

use std::borrow::Cow;

use convoke_engine::{Event, Millis, Run, RunId, upgrade_format_1};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::snapshots::SPACING;
use crate::base::{COMMIT_FORMAT, Error, decode, encode};
use crate::ports::{Log, Written};

const LARGE_COMMIT: usize = 32 << 10;

#[derive(Serialize, Deserialize)]
pub struct Commit<'a, E: Clone = Event> {
    format: u32,
    pub at: Millis,
    pub events: Cow<'a, [E]>,
    /// The run is idle (see `wake`): its wake record may now be far off or removed, so the next
    /// commit must set it again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    rests: bool,
    /// A tombstone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) removes: bool,
    /// Freezes the run, or thaws it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    freezes: Option<bool>,
}

impl<'a> Commit<'a> {
    pub fn new(at: Millis, events: &'a [Event], rests: bool) -> Self {
        Self { rests, ..Self::resting(at, events.into()) }
    }

    pub fn resting(at: Millis, events: Cow<'a, [Event]>) -> Self {
        Self { format: COMMIT_FORMAT, at, events, rests: true, removes: false, freezes: None }
    }

    pub fn freezing(at: Millis) -> Self {
        Self { freezes: Some(true), ..Self::new(at, &[], true) }
    }

    pub fn thawing(at: Millis) -> Self {
        Self { freezes: Some(false), ..Self::new(at, &[], false) }
    }

    pub fn tombstone(at: Millis) -> Self {
        Self { removes: true, ..Self::new(at, &[], true) }
    }

    pub fn read(run: RunId, body: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        // Only a removed run has erased commits.
        if body.is_empty() {
            return Ok(Self::tombstone(0));
        }
        let what = format!("the log of run {run}");
        let commit = decode::<Self>(&what, body);
        let format = commit.as_ref().map(|commit| commit.format);
        match format.or_else(|_| decode::<Head>(&what, body).map(|head| head.format))? {
            COMMIT_FORMAT => commit,
            1 => Self::upgraded(decode(&what, body)?).map_err(|why| Error::unreadable(what, why)),
            newer => {
                Err(Error::unreadable(what, format!("it has format {newer}; upgrade Convoke")))
            }
        }
    }

    fn upgraded(old: Commit<Value>) -> Result<Self, serde_json::Error> {
        let Commit { at, events, rests, removes, freezes, .. } = old;
        let events =
            events.into_owned().into_iter().map(upgrade_format_1).collect::<Result<_, _>>()?;
        Ok(Self { format: COMMIT_FORMAT, at, events, rests, removes, freezes })
    }
}

pub struct Journal {
    pub run: Run,
    /// The number of commits, and so the number of the next.
    pub seq: u64,
    pub bytes: usize,
    /// Those of `bytes` that are history which `run` has not loaded.
    pub(super) unloaded_bytes: usize,
    /// The size at which the log is due for a snapshot.
    pub(super) snapshot_due: usize,
    /// The memory that its first commit may take, if that is large. It holds the input.
    pub(super) footprint: usize,
    pub is_resting: bool,
    pub is_removed: bool,
    /// The run was moved to another deployment, or is not yet fully imported.
    pub is_frozen: bool,
}

impl Journal {
    pub fn new(id: RunId) -> Self {
        Self {
            run: Run::new(id),
            seq: 0,
            bytes: 0,
            unloaded_bytes: 0,
            snapshot_due: 2 * SPACING,
            footprint: 0,
            is_resting: true,
            is_removed: false,
            is_frozen: false,
        }
    }

    pub fn exists(&self) -> bool {
        self.run.is_started() && !self.is_removed
    }

    /// The bytes of log that are in memory, with those of the thread that it remembers.
    pub(super) fn loaded_bytes(&self) -> usize {
        self.bytes - self.unloaded_bytes + self.run.memory.0.as_ref().map_or(0, |it| it.bytes)
    }

    /// Folds in the next commit, as it is stored.
    pub fn fold(&mut self, body: &[u8]) -> Result<(), Error> {
        self.fold_commit(&Commit::read(self.run.id, body)?, body)
    }

    pub fn fold_commit(&mut self, commit: &Commit, body: &[u8]) -> Result<(), Error> {
        let id = self.run.id;
        self.count(commit, body);
        for event in commit.events.iter().filter(|_| !self.is_removed) {
            let folded = self.run.fold(event, commit.at);
            folded.map_err(|why| Error::unreadable(format!("the log of run {id}"), why))?;
        }
        Ok(())
    }

    /// Appends a commit whose events are already applied to the run. Unless the result is `Done`,
    /// the journal must be dropped. If the run was resting, its wake record is set to `wake`.
    pub(super) async fn append(
        &mut self,
        log: &dyn Log,
        commit: Commit<'_>,
        wake: Millis,
    ) -> Result<Written, Error> {
        let body = encode(&commit)?;
        let (seq, wake) = (self.seq, self.is_resting.then_some(wake));
        self.count(&commit, &body);
        Ok(log.append(self.run.id, seq, body, wake).await?)
    }

    fn count(&mut self, commit: &Commit, body: &[u8]) {
        if self.seq == 0 && body.len() > LARGE_COMMIT {
            self.footprint = convoke_plan::footprint(body);
        }
        self.seq += 1;
        self.bytes += body.len();
        self.is_resting = commit.rests;
        self.is_removed |= commit.removes;
        self.is_frozen = commit.freezes.unwrap_or(self.is_frozen) && !self.is_removed;
    }
}
