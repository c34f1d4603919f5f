//! The logs of threads. They lie beside those of runs, in commits that hold no event of a run.

use std::sync::Arc;

use convoke_engine::{Millis, RunId};
use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::thread::{Thread, ThreadEvent};
use crate::base::{COMMIT_FORMAT, Clock, Error, decode, encode};
use crate::ports::{Log, Written};

const CACHED_BYTES: usize = 8 << 20;
const LEAST_WEIGHT: usize = 1 << 10;
const MOST_CONFLICTS: usize = 200;

#[derive(Serialize, Deserialize)]
struct Commit {
    format: u32,
    at: Millis,
    events: [(); 0],
    thread: ThreadEvent,
}

pub struct Threads {
    log: Arc<dyn Log>,
    clock: Clock,
    /// With the sum of their weights.
    cache: Mutex<(LruCache<RunId, Thread>, usize)>,
}

impl Threads {
    pub(crate) fn new(log: Arc<dyn Log>, clock: Clock) -> Self {
        Self { log, clock, cache: Mutex::new((LruCache::unbounded(), 0)) }
    }

    /// As it stands now. One that was never written to is empty.
    pub async fn read(&self, id: RunId) -> Result<Thread, Error> {
        let mut thread = self.cache.lock().0.get(&id).cloned().unwrap_or_default();
        let tail = self.log.read(id, thread.commits()).await?;
        for body in &tail {
            let event = match body.is_empty() {
                true => ThreadEvent::Erased,
                false => decode::<Commit>(&format!("the log of thread {id}"), body)?.thread,
            };
            thread.add(event, body.len());
        }
        if !tail.is_empty() {
            self.keep(id, &thread);
        }
        Ok(thread)
    }

    /// Appends what `decide` gives, if anything. It is asked again if another writer comes first.
    pub async fn revise(
        &self,
        id: RunId,
        decide: impl Fn(&Thread) -> Option<ThreadEvent>,
    ) -> Result<Thread, Error> {
        for _ in 0..MOST_CONFLICTS {
            let mut thread = self.read(id).await?;
            let Some(event) = decide(&thread) else { return Ok(thread) };
            if self.append(id, &mut thread, event).await? == Written::Done {
                return Ok(thread);
            }
        }
        Err(Error::Unavailable("the thread has too many writers; try again".to_owned()))
    }

    pub(crate) async fn append(
        &self,
        id: RunId,
        thread: &mut Thread,
        event: ThreadEvent,
    ) -> Result<Written, Error> {
        let commit =
            Commit { format: COMMIT_FORMAT, at: self.clock.now(), events: [], thread: event };
        let body = encode(&commit)?;
        let bytes = body.len();
        let written = self.log.append(id, thread.commits(), body, None).await?;
        if written == Written::Done {
            thread.add(commit.thread, bytes);
            self.keep(id, thread);
        }
        Ok(written)
    }

    /// Erases `thread`, unless a run has joined it since it was read. Its name can be used again.
    pub(crate) async fn erase(&self, id: RunId, mut thread: Thread) -> Result<(), Error> {
        let is_empty = thread.events.is_empty();
        if is_empty || self.append(id, &mut thread, ThreadEvent::Erased).await? == Written::Done {
            self.log.erase(id, thread.erased).await?;
        }
        Ok(())
    }

    /// Brings the stored commits into line with what the thread has forgotten. Safe to repeat.
    pub(crate) async fn purge(&self, id: RunId, thread: &Thread) -> Result<(), Error> {
        let stored = self.log.read(id, thread.erased).await?;
        for ((body, event), seq) in stored.iter().zip(thread.events()).zip(thread.erased..) {
            if matches!(event, ThreadEvent::Left { .. }) && !body.is_empty() {
                let commit: Commit = decode(&format!("the log of thread {id}"), body)?;
                // Only ever less, since another erasure may have come further than `thread` knows.
                if encode(event)?.len() < encode(&commit.thread)?.len() {
                    self.log
                        .rewrite(id, seq, encode(&Commit { thread: event.clone(), ..commit })?)
                        .await?;
                }
            }
        }
        Ok(())
    }

    /// Appends those of `events` that are not here yet. They are an export's, from commit number `from` on.
    pub async fn import(&self, id: RunId, from: u64, events: &[ThreadEvent]) -> Result<(), Error> {
        let mut thread = self.read(id).await?;
        let agrees = thread.events().zip(events).all(|(here, there)| here == there);
        if thread.erased > from || !thread.events.is_empty() && (thread.erased < from || !agrees) {
            let why =
                "a thread in the file is here already, and has gone another way or been erased";
            return Err(Error::Conflict(why.to_owned()));
        }
        // Its runs count commits, so each keeps its number.
        let erased = (thread.erased..from).map(|_| &ThreadEvent::Erased);
        for event in erased.chain(events.iter().skip(thread.events.len())) {
            if self.append(id, &mut thread, event.clone()).await? == Written::Conflict {
                return Err(Error::Unavailable(
                    "a thread has another writer; try again".to_owned(),
                ));
            }
        }
        Ok(())
    }

    fn keep(&self, id: RunId, thread: &Thread) {
        let weight = |thread: &Thread| thread.bytes().max(LEAST_WEIGHT);
        let (threads, total) = &mut *self.cache.lock();
        *total += weight(thread);
        *total -= threads.put(id, thread.clone()).map_or(0, |old| weight(&old));
        while *total > CACHED_BYTES && threads.len() > 1 {
            *total -= threads.pop_lru().map_or(0, |(_, old)| weight(&old));
        }
    }
}
