//! The writes that wait for a transaction, and which of them the next one takes.

use std::mem;
use std::time::Instant;

use convoke_runtime::RunId;
use convoke_runtime::ports::Written;
use rusqlite::Connection;
use tokio::sync::oneshot;

use super::committer::Committer;

pub(super) type Change = Box<dyn Fn(&Connection) -> rusqlite::Result<Written> + Send>;
pub(super) type WriteResult = Result<Written, String>;

pub(super) struct Write {
    pub change: Change,
    pub caller: oneshot::Sender<WriteResult>,
}

pub(super) struct Deferred {
    pub change: Change,
    /// A run and a version. Of those for one run in a transaction, only the highest is made.
    pub version: Option<(RunId, u64)>,
}

#[derive(Default)]
pub(super) struct Waiting {
    /// Taken together with a batch, so that batches are committed in order.
    pub committer: Option<Committer>,
    /// The writing thread waits for that to come back.
    pub is_held_up: bool,
    pub writes: Vec<Write>,
    /// When those are to be made.
    pub writes_due: Option<Instant>,
    /// Or how many they must be.
    pub company: Option<usize>,
    /// When the WAL is to be emptied, since it holds what has been erased.
    pub purge_due: Option<Instant>,
    pub deferred: Vec<Deferred>,
    /// Deferred writes that go with the next transaction, whatever that is for.
    pub ahead: Vec<Deferred>,
    /// When the deferred writes are to be made.
    pub due: Option<Instant>,
    pub needs_sync: bool,
    pub closing: bool,
    /// Why the last transaction failed, if it did.
    pub failure: Option<String>,
}

impl Waiting {
    pub fn next_due(&self) -> Option<Instant> {
        [self.due, self.writes_due, self.purge_due].into_iter().flatten().min()
    }

    /// Whether the next transaction is more than the awaited writes.
    pub fn has_upkeep(&self) -> bool {
        self.closing || has_come(self.purge_due) || has_come(self.due)
    }

    /// `None` if nothing is due, or a transaction is under way.
    pub fn take_batch(&mut self) -> Option<(Committer, Batch)> {
        let has_upkeep = self.has_upkeep();
        let committer = self.committer.take_if(|_| has_upkeep || has_come(self.writes_due))?;
        (self.writes_due, self.company) = (None, None);
        let mut deferred = mem::take(&mut self.ahead);
        // After a failure they are always included, since a success clears the failure.
        let takes_deferred = has_upkeep || self.failure.is_some();
        if takes_deferred {
            self.due = None;
            deferred.append(&mut self.deferred);
        }
        let batch = Batch {
            writes: mem::take(&mut self.writes),
            deferred,
            needs_sync: mem::take(&mut self.needs_sync),
            purges: self.purge_due.take_if(|due| takes_deferred && has_come(Some(*due))).is_some(),
            closing: self.closing,
        };
        Some((committer, batch))
    }
}

fn has_come(due: Option<Instant>) -> bool {
    due.is_some_and(|due| due <= Instant::now())
}

pub(super) struct Batch {
    pub writes: Vec<Write>,
    pub deferred: Vec<Deferred>,
    pub needs_sync: bool,
    pub purges: bool,
    pub closing: bool,
}

impl Write {
    pub fn answer(self, answer: WriteResult) {
        // Dropped first, so that the caller finds any lease that the change pinned released.
        drop(self.change);
        // The caller may have stopped waiting.
        let _ = self.caller.send(answer);
    }
}
