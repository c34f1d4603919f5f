//! The thread that writes, with group commit: all waiting writes share one transaction and fsync.
//! Deferred writes, which nobody awaits, keep their own order and are committed in batches.
//! On an idle server with a quick disk, a caller commits its own write and wakes no thread.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use convoke_runtime::ports::Written;
use parking_lot::{Condvar, Mutex};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

use super::committer::Committer;
use super::waiting::{Batch, Change, Deferred, Waiting, Write, WriteResult};

/// Deferred writes are committed after this time, or sooner once there are `MOST_DEFERRED`. A
/// larger batch would delay the awaited writes that share its transaction.
const DEFER_FOR: Duration = Duration::from_millis(200);
const MOST_DEFERRED: usize = 192;
/// How long after an erasure the WAL is emptied, so that one time serves many.
const PURGE_AFTER: Duration = Duration::from_millis(500);
const PURGE_AGAIN_AFTER: Duration = Duration::from_secs(3);
/// After a transaction that took longer, the next is left to the writing thread.
const QUICK: Duration = Duration::from_millis(1);
pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// A write waits so long for others to share its sync, or until there are `company` of them in all.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub wait: Duration,
    pub company: usize,
    /// The caller's thread has little else to do, so it may make a quick transaction itself.
    pub may_block: bool,
}

impl Pace {
    pub const PROMPT: Self = Self { wait: Duration::ZERO, company: 1, may_block: false };
    /// A call under a budget makes two such, and syncs are most of their cost.
    pub const UNHURRIED: Self =
        Self { wait: Duration::from_micros(500), company: usize::MAX, may_block: false };
}

#[derive(Default)]
struct Shared {
    waiting: Mutex<Waiting>,
    wake_writer: Condvar,
    disk_full_at: Mutex<Option<Instant>>,
}

pub(super) struct Writer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    /// `sql` is set to `synchronous = FULL`.
    pub fn start(sql: Connection) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        shared.waiting.lock().committer = Some(Committer { sql, syncing: true, is_quick: false });
        let theirs = Arc::clone(&shared);
        let thread = thread::Builder::new().name("sqlite".into()).spawn(move || theirs.run())?;
        Ok(Self { shared, thread: Some(thread) })
    }

    /// Ends when the change is on the disk.
    pub async fn commit(&self, change: Change, pace: Pace) -> WriteResult {
        self.submit(change, pace, |waiting| waiting.needs_sync = true).await
    }

    /// Has the WAL emptied soon, after all that is deferred by then.
    pub fn purge_soon(&self) {
        self.shared.waiting.lock().purge_due.get_or_insert_with(|| Instant::now() + PURGE_AFTER);
        self.shared.wake_writer.notify_one();
    }

    /// Ends when all that was deferred is committed.
    pub async fn flush(&self) -> WriteResult {
        let make_due = |waiting: &mut Waiting| waiting.due = Some(Instant::now());
        self.submit(Box::new(|_| Ok(Written::Done)), Pace::PROMPT, make_due).await
    }

    async fn submit(
        &self,
        change: Change,
        pace: Pace,
        also: impl FnOnce(&mut Waiting),
    ) -> WriteResult {
        let (caller, answer) = oneshot::channel();
        let (is_sooner, own) = {
            let mut waiting = self.shared.waiting.lock();
            waiting.writes.push(Write { change, caller });
            also(&mut waiting);
            let company = waiting.company.unwrap_or(usize::MAX).min(pace.company);
            waiting.company = Some(company);
            let wait = if waiting.writes.len() < company { pace.wait } else { Duration::ZERO };
            let due = Instant::now() + wait;
            let is_sooner = waiting.writes_due.is_none_or(|earlier| due < earlier);
            if is_sooner {
                waiting.writes_due = Some(due);
            }
            let is_quick = pace.may_block
                && waiting.writes.len() == 1
                && waiting.committer.as_ref().is_some_and(|it| it.is_quick)
                && !waiting.has_upkeep();
            (is_sooner, is_quick.then(|| waiting.take_batch()).flatten())
        };
        let wakes_writer =
            own.map_or(is_sooner, |(committer, batch)| self.shared.commit(committer, batch));
        if wakes_writer {
            self.shared.wake_writer.notify_one();
        }
        answer.await.map_err(|_| "the writer has stopped")?
    }

    /// Whether the disk refused a write lately. A later success proves nothing, as it may be small.
    pub fn lacks_room(&self) -> bool {
        self.shared.disk_full_at.lock().is_some_and(|at| at.elapsed() < 3 * PAUSE_AFTER_FAILURE)
    }

    /// Once accepted, the change is tried until it commits, ahead of all that are deferred later.
    /// None is accepted while transactions fail, or they would pile up.
    pub fn defer(&self, deferred: Deferred) -> Result<(), String> {
        let mut waiting = self.shared.waiting.lock();
        if let Some(failure) = &waiting.failure {
            return Err(failure.clone());
        }
        waiting.deferred.push(deferred);
        match waiting.deferred.len() {
            1 => drop(waiting.due.get_or_insert_with(|| Instant::now() + DEFER_FOR)),
            MOST_DEFERRED => waiting.due = Some(Instant::now()),
            _ => return Ok(()),
        }
        self.shared.wake_writer.notify_one();
        Ok(())
    }

    /// As `defer`, but no later write is committed without it.
    pub fn put_ahead(&self, change: Change) -> Result<(), String> {
        let mut waiting = self.shared.waiting.lock();
        if let Some(failure) = &waiting.failure {
            return Err(failure.clone());
        }
        waiting.ahead.push(Deferred { change, version: None });
        if waiting.due.is_none() {
            waiting.due = Some(Instant::now() + DEFER_FOR);
            self.shared.wake_writer.notify_one();
        }
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.shared.waiting.lock().closing = true;
        self.shared.wake_writer.notify_one();
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("the database's writer panicked");
        }
    }
}

impl Shared {
    fn run(&self) {
        loop {
            let (committer, batch) = self.next_batch();
            let closing = batch.closing;
            self.commit(committer, batch);
            if closing {
                // The connection closes here, before the directory's lock is let go.
                return drop(self.waiting.lock().committer.take());
            }
        }
    }

    fn next_batch(&self) -> (Committer, Batch) {
        let mut waiting = self.waiting.lock();
        loop {
            if let Some(taken) = waiting.take_batch() {
                return taken;
            }
            waiting.is_held_up = waiting.committer.is_none();
            match waiting.next_due().filter(|_| !waiting.is_held_up) {
                Some(due) => _ = self.wake_writer.wait_until(&mut waiting, due),
                None => self.wake_writer.wait(&mut waiting),
            }
        }
    }

    /// True if the writing thread has to look again.
    fn commit(&self, mut committer: Committer, batch: Batch) -> bool {
        let (began, purges) = (Instant::now(), batch.purges);
        let done = committer.transact(&batch);
        let has_failed = done.is_err();
        committer.is_quick = !has_failed && began.elapsed() < QUICK;
        match done {
            Ok(results) => self.succeed(batch.writes, results),
            Err(cause) => {
                // If this fails too, the next transaction tries it again.
                let _ = committer.sql.execute_batch("ROLLBACK");
                self.fail(batch, self.note_failure(&cause));
            }
        }
        let purge_failed = purges && !committer.purge().is_ok_and(|is_done| is_done);
        let mut waiting = self.waiting.lock();
        if purge_failed {
            waiting.purge_due = Some(Instant::now() + PURGE_AGAIN_AFTER);
        }
        waiting.committer = Some(committer);
        mem::take(&mut waiting.is_held_up) || has_failed || purge_failed
    }

    fn succeed(&self, writes: Vec<Write>, results: Vec<Written>) {
        self.waiting.lock().failure = None;
        for (write, written) in writes.into_iter().zip(results) {
            write.answer(Ok(written));
        }
    }

    /// Gives the message, and records a full disk. A quota or a file size limit is an I/O error.
    fn note_failure(&self, error: &rusqlite::Error) -> String {
        let Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) = error.sqlite_error_code()
        else {
            return error.to_string();
        };
        *self.disk_full_at.lock() = Some(Instant::now());
        format!("{error}; make room on the disk of the server's data directory")
    }

    fn fail(&self, batch: Batch, cause: String) {
        tracing::error!(cause, "cannot write to the database");
        let mut waiting = self.waiting.lock();
        waiting.deferred.splice(..0, batch.deferred);
        waiting.due = Some(Instant::now() + PAUSE_AFTER_FAILURE);
        waiting.failure = Some(cause.clone());
        drop(waiting);
        for write in batch.writes {
            write.answer(Err(cause.clone()));
        }
    }
}
