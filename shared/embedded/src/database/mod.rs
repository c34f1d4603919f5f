//! One SQLite file: a thread that writes, and a pool of connections that read.

mod backup;
mod committer;
mod open;
mod waiting;
mod writer;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{iter, mem};

use backon::Retryable;
use convoke_runtime::RunId;
use convoke_runtime::ports::{PortError, PortResult, Written};
use parking_lot::Mutex;
use rusqlite::types::FromSqlError;
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

pub use backup::{BackupError, back_up};
pub use open::OpenError;
use waiting::Deferred;
pub(crate) use writer::Pace;
use writer::{PAUSE_AFTER_FAILURE, Writer};

pub(crate) const FILE_NAME: &str = "convoke.db";
const MOST_SCANS: usize = 4;

/// In every method, `doing` describes the work for an error message.
#[derive(Clone)]
pub(crate) struct Database(Arc<Parts>);

/// Dropped in this order, so that the writer closes last and removes the WAL under the lock.
struct Parts {
    file: PathBuf,
    scans: Semaphore,
    idle_readers: Mutex<Vec<Connection>>,
    writer: Writer,
    _lock: File,
}

impl Database {
    pub fn open(dir: &Path) -> Result<Self, OpenError> {
        let lock = open::lock(dir)?;
        let unusable = |cause| OpenError::unusable(dir, cause);
        let file = std::path::absolute(dir.join(FILE_NAME)).map_err(unusable)?;
        let was_cut_off = file.with_extension("db-wal").exists();
        let writer = Writer::start(open::for_writing(dir, &file)?).map_err(unusable)?;
        if was_cut_off {
            writer.purge_soon();
        }
        let (scans, idle_readers) = (Semaphore::new(MOST_SCANS), Mutex::default());
        Ok(Self(Arc::new(Parts { file, scans, idle_readers, writer, _lock: lock })))
    }

    /// Returns when the change is on the disk.
    pub async fn write(
        &self,
        doing: &str,
        change: impl Fn(&Connection) -> rusqlite::Result<Written> + Send + 'static,
    ) -> PortResult<Written> {
        self.write_at(Pace::PROMPT, doing, change).await
    }

    pub async fn write_at(
        &self,
        pace: Pace,
        doing: &str,
        change: impl Fn(&Connection) -> rusqlite::Result<Written> + Send + 'static,
    ) -> PortResult<Written> {
        let answer = self.0.writer.commit(Box::new(change), pace).await;
        answer.map_err(|cause| PortError::new(doing, cause))
    }

    /// As `write`. What it takes out is overwritten, and soon leaves the WAL too.
    pub async fn erase(
        &self,
        doing: &str,
        change: impl Fn(&Connection) -> rusqlite::Result<()> + Send + 'static,
    ) -> PortResult<()> {
        let erased = self.write(doing, move |sql| change(sql).map(|()| Written::Done)).await;
        self.0.writer.purge_soon();
        erased.map(drop)
    }

    /// Returns at once. Deferred changes commit in order. One is skipped if the same transaction
    /// has another for its run with a higher `version`.
    pub fn write_later(
        &self,
        doing: &str,
        version: Option<(RunId, u64)>,
        change: impl Fn(&Connection) -> rusqlite::Result<()> + Send + 'static,
    ) -> PortResult<()> {
        let change = Box::new(move |sql: &Connection| change(sql).map(|()| Written::Done));
        self.0
            .writer
            .defer(Deferred { change, version })
            .map_err(|cause| PortError::new(doing, cause))
    }

    /// Returns at once. The change commits no later than any write that follows.
    pub fn write_ahead(
        &self,
        doing: &str,
        change: impl Fn(&Connection) -> rusqlite::Result<Written> + Send + 'static,
    ) -> PortResult<()> {
        self.0.writer.put_ahead(Box::new(change)).map_err(|cause| PortError::new(doing, cause))
    }

    /// Retries `work` for as long as it fails while the disk is full. `work` is told whether this
    /// is a retry.
    pub async fn until_there_is_room<T, E, F: Future<Output = Result<T, E>>>(
        &self,
        work: impl Fn(bool) -> F,
    ) -> Result<T, E> {
        let mut is_retry = false;
        let once = || work(mem::replace(&mut is_retry, true));
        once.retry(iter::repeat(PAUSE_AFTER_FAILURE)).when(|_| self.0.writer.lacks_room()).await
    }

    /// Makes all that was given to `write_later` visible to readers.
    pub async fn catch_up(&self, doing: &str) -> PortResult<()> {
        let answer = self.0.writer.flush().await;
        answer.map(drop).map_err(|cause| PortError::new(doing, cause))
    }

    /// Reads on this thread, since a look-up by key takes less time than handing it over would.
    /// In WAL mode it never waits for the writer.
    pub fn look_up<T>(
        &self,
        doing: &str,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> PortResult<T> {
        let failed = |cause| PortError::new(doing, cause);
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let idle = self.0.idle_readers.lock().pop();
        let sql = idle.map_or_else(|| Connection::open_with_flags(&self.0.file, flags), Ok);
        let sql = sql.map_err(failed)?;
        let found = read(&sql).map_err(failed)?;
        self.0.idle_readers.lock().push(sql);
        Ok(found)
    }

    /// Reads on a thread that may block.
    pub async fn scan<T: Send + 'static>(
        &self,
        doing: &'static str,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> PortResult<T> {
        let _turn = self.0.scans.acquire().await;
        let database = self.clone();
        let found = tokio::task::spawn_blocking(move || database.look_up(doing, read)).await;
        found.map_err(|cause| PortError::new(doing, cause))?
    }
}

/// SQLite's integers are signed. Only bounds that mean "no limit" are large enough to saturate.
pub(crate) fn integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn number(row: &rusqlite::Row, column: &str) -> rusqlite::Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

pub(crate) fn to_json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|cause| rusqlite::Error::ToSqlConversionFailure(cause.into()))
}

pub(crate) fn from_json<T: DeserializeOwned>(
    row: &rusqlite::Row,
    column: &str,
) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str()?).map_err(unreadable)
}

pub(crate) fn run_id(text: String) -> rusqlite::Result<RunId> {
    text.parse().map_err(unreadable)
}

pub(crate) fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    FromSqlError::Other(Box::new(cause)).into()
}

/// The result of a conditional statement, from the number of rows that it changed.
pub(crate) fn written(rows: usize) -> Written {
    if rows == 0 { Written::Conflict } else { Written::Done }
}
