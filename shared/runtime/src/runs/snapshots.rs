//! A long run without its history, so that loading it for a decision does not grow with its log. A
//! snapshot is only a cache: the log has it all.

use std::sync::Arc;

use convoke_engine::{Run, RunId};
use serde::{Deserialize, Serialize};

use super::journal::Journal;
use crate::base::{Error, decode, encode};
use crate::ports::{Documents, Log};

/// Raise it when a field of `Run` changes its meaning. Snapshots of another format are ignored.
const FORMAT: u32 = 1;
/// The least bytes of log between two snapshots. The first comes after twice that.
pub(super) const SPACING: usize = 128 << 10;
/// A snapshot must be this many times smaller than the log that it saves reading.
const GAIN: usize = 4;
/// A log this large gets one whatever its tasks are, so that it can be killed on a small machine.
const HUGE: usize = 32 << 20;

#[derive(PartialEq, Serialize, Deserialize)]
struct Snapshot {
    format: u32,
    seq: u64,
    bytes: usize,
    is_resting: bool,
    run: Run,
}

pub(super) struct Snapshots {
    documents: Arc<dyn Documents>,
    log: Arc<dyn Log>,
}

fn key(run: RunId) -> String {
    format!("snapshot/{run}")
}

impl Snapshots {
    pub fn new(documents: Arc<dyn Documents>, log: Arc<dyn Log>) -> Self {
        Self { documents, log }
    }

    pub async fn load(&self, id: RunId) -> Result<Option<Journal>, Error> {
        let Some(stored) = self.documents.get(&key(id)).await? else { return Ok(None) };
        let found =
            decode::<Snapshot>("a snapshot", &stored.body).ok().filter(|it| it.format == FORMAT);
        Ok(found.map(|Snapshot { seq, bytes, is_resting, run, .. }| Journal {
            run,
            seq,
            bytes,
            is_resting,
            unloaded_bytes: bytes.saturating_sub(stored.body.len()),
            snapshot_due: bytes + SPACING.max(GAIN * stored.body.len()),
            ..Journal::new(id)
        }))
    }

    /// Call it after a commit, once `snapshot_due` is reached.
    pub async fn take(&self, journal: &mut Journal) -> Result<(), Error> {
        let (id, seq, bytes, is_resting) =
            (journal.run.id, journal.seq, journal.bytes, journal.is_resting);
        journal.snapshot_due = bytes + SPACING;
        if bytes < HUGE && !journal.run.has_long_history() {
            return Ok(());
        }
        let snapshot =
            Snapshot { format: FORMAT, seq, bytes, is_resting, run: journal.run.without_history() };
        let body = encode(&snapshot)?;
        journal.snapshot_due = bytes + SPACING.max(GAIN * body.len());
        // JSON cannot tell every null from no value.
        if GAIN * body.len() > bytes || decode::<Snapshot>("a snapshot", &body)? != snapshot {
            return Ok(());
        }
        let version = self.documents.get(&key(id)).await?.map_or(0, |it| it.version);
        // After a conflict, the other writer's is as good.
        let _ = self.documents.put(&key(id), version, body).await?;
        // Another process may have erased the run meanwhile.
        if !self.log.has_one_writer() && self.is_erased(id, seq).await? {
            self.clear(id).await?;
        }
        Ok(())
    }

    async fn is_erased(&self, id: RunId, seq: u64) -> Result<bool, Error> {
        let since = self.log.read(id, seq).await?;
        Ok(since.iter().any(|body| super::Commit::read(id, body).is_ok_and(|it| it.removes)))
    }

    pub async fn clear(&self, id: RunId) -> Result<(), Error> {
        Ok(self.documents.delete(&key(id)).await?)
    }
}
