//! Storage. Bodies are opaque bytes of any size, reads are strongly consistent, and a write is
//! durable when it returns, unless its method says otherwise.

use std::collections::BTreeMap;

use async_trait::async_trait;
use convoke_engine::{CallNo, Millis, RunId};

use super::PortResult;

/// The result of a conditional write. A retry that finds its own earlier write is `Done`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Written {
    Done,
    Conflict,
}

#[derive(Debug, Default)]
pub struct LogPage {
    pub bodies: Vec<Vec<u8>>,
    /// It may be true although the next page is empty.
    pub has_more: bool,
}

/// Each run's commits, numbered from 0.
#[async_trait]
pub trait Log: Send + Sync {
    /// Stores commit `seq` unless the run has one of that number. Callers leave no gaps.
    ///
    /// With `wake`, it does `Wake::set(run, seq + 1, wake)` before, or atomically with, the append.
    async fn append(
        &self,
        run: RunId,
        seq: u64,
        body: Vec<u8>,
        wake: Option<Millis>,
    ) -> PortResult<Written>;

    /// The run's commits from number `from` on, in order and with no gap. It stops soon after
    /// `most_bytes`, and may sooner.
    async fn read_page(&self, run: RunId, from: u64, most_bytes: usize) -> PortResult<LogPage>;

    /// All of them.
    async fn read(&self, run: RunId, from: u64) -> PortResult<Vec<Vec<u8>>> {
        let mut bodies = Vec::new();
        loop {
            let page = self.read_page(run, from + bodies.len() as u64, usize::MAX).await?;
            bodies.extend(page.bodies);
            if !page.has_more {
                return Ok(bodies);
            }
        }
    }

    /// Replaces the body of a commit that is there and not erased. The old one is gone as if erased.
    async fn rewrite(&self, run: RunId, seq: u64, body: Vec<u8>) -> PortResult<()>;

    /// Frees the room of the commits below `until`. They then read as empty, and a stale writer
    /// still meets a conflict.
    async fn erase(&self, run: RunId, until: u64) -> PortResult<()>;

    /// Whether no other process can append. Only for optimization: correctness must not depend on
    /// it.
    fn has_one_writer(&self) -> bool {
        false
    }
}

/// For each run with unfinished work, when the sweeper should next check it.
#[async_trait]
pub trait Wake: Send + Sync {
    /// Sets the run's record, or removes it for `None`. Does nothing if the stored record has a
    /// higher `version`. It may return before it is durable: callers only postpone with it.
    async fn set(&self, run: RunId, version: u64, at: Option<Millis>) -> PortResult<()>;

    /// Every run whose record is at or before `by`. It may lag behind writes.
    async fn due(&self, by: Millis) -> PortResult<Vec<RunId>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Taken,
    /// Taken over from a writer that neither recorded an outcome nor gave its lease back. It may
    /// have made the call.
    Retaken,
    /// Another writer's lease has not expired.
    Held,
    /// The call was made, with this outcome.
    Done(Vec<u8>),
}

pub fn claim_key(run: RunId, call: CallNo) -> String {
    format!("{run}/{call}")
}

/// A lease and then the outcome, per call. A lease need not outlive its holder's process, but the fact
/// that it was taken must.
#[async_trait]
pub trait Claims: Send + Sync {
    /// Leases `key` to `token` if it is free, its lease ended at or before `now`, or `token` has it.
    /// An `until` of 0 only looks: it is no sign of a call.
    async fn take(&self, key: &str, token: &str, now: Millis, until: Millis) -> PortResult<Claim>;

    /// Extends the lease, if `token` was the last to take it.
    async fn renew(&self, key: &str, token: &str, until: Millis) -> PortResult<Written>;

    /// Frees a claim that `token` found `Taken`, and for which it made no call.
    async fn give_back(&self, key: &str, token: &str) -> PortResult<Written>;

    /// Has the fact of every lease so far outlast a loss of power too.
    async fn sync(&self) -> PortResult<()> {
        Ok(())
    }

    /// Stores the outcome, if `token` was the last to take the lease. Safe to repeat.
    async fn record(&self, key: &str, token: &str, outcome: Vec<u8>) -> PortResult<Written>;

    /// As `record`, but it may return sooner, if no later write to any port can be durable without it.
    async fn record_ahead(&self, key: &str, token: &str, outcome: Vec<u8>) -> PortResult<Written> {
        self.record(key, token, outcome).await
    }

    /// Says that the log no longer needs these claims. They may go now, later or by expiry.
    fn forget(&self, keys: Vec<String>);

    /// Deletes the claims of a run that made so many calls, and whatever else it left in transit.
    async fn erase(&self, run: RunId, calls: CallNo) -> PortResult<()> {
        self.forget((0..calls).map(|call| claim_key(run, call)).collect());
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// 1 after the first write, and one more after each later one.
    pub version: u64,
    pub body: Vec<u8>,
}

/// Small state that spans runs: definitions, releases and permits. Keys are under 256 bytes.
#[async_trait]
pub trait Documents: Send + Sync {
    async fn get(&self, key: &str) -> PortResult<Option<Document>>;

    /// Replaces version `expected` of the document; 0 expects none.
    async fn put(&self, key: &str, expected: u64, body: Vec<u8>) -> PortResult<Written>;

    /// For a document that has no more writers, since its versions begin again.
    async fn delete(&self, key: &str) -> PortResult<()>;
}

/// A task that waits for a worker. All four fields together are its identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offer {
    /// Under 600 bytes.
    pub queue: String,
    pub since: Millis,
    pub run: RunId,
    pub call: CallNo,
}

/// The queues that workers poll.
#[async_trait]
pub trait Board: Send + Sync {
    /// Adds offers. One that is already there stays single.
    async fn post(&self, offers: Vec<Offer>) -> PortResult<()>;

    /// Up to `most` of the oldest offers that are not hidden at `now`, and hides them until
    /// `until`. Racing callers get different ones. Hiding need not be durable.
    async fn take(
        &self,
        queue: &str,
        most: usize,
        now: Millis,
        until: Millis,
    ) -> PortResult<Vec<Offer>>;

    /// Makes a taken offer visible again.
    async fn give_back(&self, offer: &Offer) -> PortResult<()>;

    /// It may return before it is durable: a stale offer is dropped when it is next taken.
    async fn remove(&self, offers: Vec<Offer>) -> PortResult<()>;

    /// The number of offers, hidden ones too, in each queue that has any.
    async fn sizes(&self) -> PortResult<BTreeMap<String, u64>>;
}
