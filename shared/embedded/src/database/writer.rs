//! The thread that writes, with group commit: all waiting writes share one transaction and fsync.
//! Deferred writes, which nobody awaits, keep their own order and are committed in batches.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use convoke_runtime::RunId;
use convoke_runtime::ports::Written;
use parking_lot::{Condvar, Mutex};
use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

/// Deferred writes are committed after this time, or sooner once there are `MOST_DEFERRED`. A
/// larger batch would delay the awaited writes that share its transaction.
const DEFER_FOR: Duration = Duration::from_millis(200);
const MOST_DEFERRED: usize = 192;
/// How long after an erasure the WAL is emptied, so that one time serves many.
const PURGE_AFTER: Duration = Duration::from_millis(500);
/// That waits so long for readers to leave the WAL, and else is tried again later.
const WAIT_FOR_READERS: Duration = Duration::from_millis(100);
const PURGE_AGAIN_AFTER: Duration = Duration::from_secs(3);
const USUAL_WAIT_FOR_A_LOCK: Duration = Duration::from_secs(5);
pub(super) const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(super) type Change = Box<dyn Fn(&Connection) -> rusqlite::Result<Written> + Send>;
type WriteResult = Result<Written, String>;

/// A write waits so long for others to share its sync, or until there are `company` of them in all.
#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub wait: Duration,
    pub company: usize,
}

impl Pace {
    pub const PROMPT: Self = Self { wait: Duration::ZERO, company: 1 };
    /// A call under a budget makes two such, and syncs are most of their cost.
    pub const UNHURRIED: Self = Self { wait: Duration::from_micros(500), company: usize::MAX };
}

struct Write {
    change: Change,
    caller: oneshot::Sender<WriteResult>,
}

pub(super) struct Deferred {
    pub change: Change,
    /// A run and a version. Of those for one run in a transaction, only the highest is made.
    pub version: Option<(RunId, u64)>,
}

#[derive(Default)]
struct Waiting {
    writes: Vec<Write>,
    /// When those are to be made.
    writes_due: Option<Instant>,
    /// Or how many they must be.
    company: Option<usize>,
    /// When the WAL is to be emptied, since it holds what has been erased.
    purge_due: Option<Instant>,
    deferred: Vec<Deferred>,
    /// Deferred writes that go with the next transaction, whatever that is for.
    ahead: Vec<Deferred>,
    /// When the deferred writes are to be made.
    due: Option<Instant>,
    needs_sync: bool,
    closing: bool,
    /// Why the last transaction failed, if it did.
    failure: Option<String>,
}

struct Batch {
    writes: Vec<Write>,
    deferred: Vec<Deferred>,
    needs_sync: bool,
    purges: bool,
    closing: bool,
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
        let mut committer = Committer { sql, syncing: true, shared: shared.clone() };
        let thread = thread::Builder::new().name("sqlite".into()).spawn(move || committer.run())?;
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
        let is_sooner = {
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
            is_sooner
        };
        if is_sooner {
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

struct Committer {
    sql: Connection,
    syncing: bool,
    shared: Arc<Shared>,
}

impl Committer {
    fn run(&mut self) {
        loop {
            let batch = self.next_batch();
            let Batch { purges, closing, .. } = batch;
            match self.transact(&batch) {
                Ok(results) => self.succeed(batch.writes, results),
                Err(cause) => self.fail(batch, self.note_failure(&cause)),
            }
            if purges && !self.purge().is_ok_and(|is_done| is_done) {
                self.shared.waiting.lock().purge_due = Some(Instant::now() + PURGE_AGAIN_AFTER);
            }
            if closing {
                return;
            }
        }
    }

    /// False if a reader was in the way.
    fn purge(&self) -> rusqlite::Result<bool> {
        self.sql.busy_timeout(WAIT_FOR_READERS)?;
        let is_busy = self.sql.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        self.sql.busy_timeout(USUAL_WAIT_FOR_A_LOCK)?;
        is_busy.map(|is_busy: bool| !is_busy)
    }

    fn next_batch(&self) -> Batch {
        let Shared { waiting, wake_writer, .. } = &*self.shared;
        let mut waiting = waiting.lock();
        loop {
            let has_come = |due: Option<Instant>| due.is_some_and(|due| due <= Instant::now());
            let purges = waiting.purge_due.take_if(|due| has_come(Some(*due))).is_some();
            let is_due = waiting.closing || purges || has_come(waiting.due);
            if is_due || has_come(waiting.writes_due) {
                (waiting.writes_due, waiting.company) = (None, None);
                // After a failure they are always included, since a success clears the failure.
                let takes_deferred = is_due || waiting.failure.is_some();
                waiting.due = waiting.due.filter(|_| !takes_deferred);
                let mut deferred = mem::take(&mut waiting.ahead);
                if takes_deferred {
                    deferred.append(&mut waiting.deferred);
                }
                return Batch {
                    writes: mem::take(&mut waiting.writes),
                    deferred,
                    needs_sync: mem::take(&mut waiting.needs_sync),
                    purges,
                    closing: waiting.closing,
                };
            }
            match [waiting.due, waiting.writes_due, waiting.purge_due].into_iter().flatten().min() {
                Some(due) => _ = wake_writer.wait_until(&mut waiting, due),
                None => wake_writer.wait(&mut waiting),
            }
        }
    }

    fn transact(&mut self, batch: &Batch) -> rusqlite::Result<Vec<Written>> {
        let &Batch { ref writes, ref deferred, needs_sync: sync, .. } = batch;
        if !self.sql.is_autocommit() {
            self.sql.execute_batch("ROLLBACK")?;
        }
        // NORMAL skips the sync. The WAL is one ordered file, so the next sync covers this commit.
        if sync != self.syncing {
            self.sql.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
            self.syncing = sync;
        }
        self.sql.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
        let mut highest = HashMap::new();
        for (run, version) in deferred.iter().filter_map(|it| it.version) {
            highest.entry(run).and_modify(|it| *it = version.max(*it)).or_insert(version);
        }
        let is_highest = |(run, version)| highest.get(&run) == Some(&version);
        for write in deferred.iter().filter(|it| it.version.is_none_or(is_highest)) {
            let _ = (write.change)(&self.sql)?;
        }
        let results = writes.iter().map(|write| (write.change)(&self.sql));
        let results = results.collect::<rusqlite::Result<_>>()?;
        self.sql.prepare_cached("COMMIT")?.execute([])?;
        Ok(results)
    }

    fn succeed(&self, writes: Vec<Write>, results: Vec<Written>) {
        self.shared.waiting.lock().failure = None;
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
        *self.shared.disk_full_at.lock() = Some(Instant::now());
        format!("{error}; make room on the disk of the server's data directory")
    }

    fn fail(&self, batch: Batch, cause: String) {
        tracing::error!(cause, "cannot write to the database");
        // If this fails too, the next transaction tries it again.
        let _ = self.sql.execute_batch("ROLLBACK");
        let mut waiting = self.shared.waiting.lock();
        waiting.deferred.splice(..0, batch.deferred);
        waiting.due = Some(Instant::now() + PAUSE_AFTER_FAILURE);
        waiting.failure = Some(cause.clone());
        drop(waiting);
        for write in batch.writes {
            write.answer(Err(cause.clone()));
        }
    }
}

impl Write {
    fn answer(self, answer: WriteResult) {
        // Dropped first, so that the caller finds any lease that the change pinned released.
        drop(self.change);
        // The caller may have stopped waiting.
        let _ = self.caller.send(answer);
    }
}
