//! Each run's commits. Of those that are erased, only the last keeps a row, which is empty.

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use convoke_runtime::ports::{Log, LogPage, PortError, PortResult, Written};
use convoke_runtime::{Millis, RunId};
use lru::LruCache;
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::claims::LocalClaims;
use crate::compression::{self, LARGE, Reader};
use crate::crowd::Crowd;
use crate::database::{Database, integer, number, unreadable, written};
use crate::wake;

/// What stepping to a row costs, counted as bytes.
const ROW_BYTES: usize = 256;
const KNOWN_LENGTHS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);

pub(crate) struct LocalLog {
    database: Database,
    /// Each log's number of commits, which answers most reads: they find nothing new. The writer
    /// sets it before it commits, so it may be too high but never too low.
    lengths: Arc<Mutex<LruCache<RunId, u64>>>,
    crowd: Mutex<Crowd>,
    claims: Arc<LocalClaims>,
}

impl LocalLog {
    pub fn new(database: Database, claims: Arc<LocalClaims>) -> Self {
        let lengths = Arc::new(LruCache::new(KNOWN_LENGTHS).into());
        Self { database, lengths, crowd: Mutex::default(), claims }
    }
}

async fn compressed(body: Vec<u8>) -> PortResult<Vec<u8>> {
    let stored = match body.len() > LARGE {
        true => tokio::task::spawn_blocking(move || compression::compress(&body)).await,
        false => Ok(compression::compress(&body)),
    };
    let stored = stored.unwrap_or_else(|error| Err(error.into()));
    stored.map_err(|cause| PortError::new("compressing a commit", cause))
}

#[async_trait]
impl Log for LocalLog {
    async fn append(
        &self,
        run: RunId,
        seq: u64,
        body: Vec<u8>,
        wake: Option<Millis>,
    ) -> PortResult<Written> {
        let (body, lengths) = (compressed(body).await?, Arc::clone(&self.lengths));
        let mut pace = self.crowd.lock().pace(run, self.claims.calls_in_flight());
        pace.may_block &= body.len() <= LARGE;
        let append = move |sql: &Connection| {
            let known = lengths.lock().peek(&run).copied();
            if known != Some(seq) && length(sql, run)? > seq {
                return Ok(Written::Conflict);
            }
            let insert = "INSERT INTO commits VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
            let rows =
                sql.prepare_cached(insert)?.execute((run.as_bytes(), integer(seq), &body))?;
            lengths.lock().put(run, seq + 1);
            if rows > 0 && wake.is_some() {
                wake::store(sql, run, seq + 1, wake)?;
            }
            Ok(written(rows))
        };
        self.database.write_at(pace, "appending to the log", append).await
    }

    async fn read_page(&self, run: RunId, from: u64, most_bytes: usize) -> PortResult<LogPage> {
        if self.lengths.lock().get(&run).is_some_and(|&length| from >= length) {
            return Ok(LogPage::default());
        }
        let doing = "reading the log";
        let quick = |sql: &Connection| read(sql, run, from, most_bytes.min(LARGE), LARGE);
        let first = self.database.look_up(doing, quick)?;
        if !first.has_more || most_bytes <= LARGE && !first.bodies.is_empty() {
            return Ok(first);
        }
        self.database.scan(doing, move |sql| read(sql, run, from, most_bytes, usize::MAX)).await
    }

    async fn rewrite(&self, run: RunId, seq: u64, body: Vec<u8>) -> PortResult<()> {
        let body = compressed(body).await?;
        let rewrite = move |sql: &Connection| {
            let update = "UPDATE commits SET body = ? WHERE run = ? AND seq = ? AND length(body)";
            sql.prepare_cached(update)?.execute((&body, run.as_bytes(), integer(seq))).map(drop)
        };
        self.database.erase("rewriting a commit", rewrite).await
    }

    async fn erase(&self, run: RunId, until: u64) -> PortResult<()> {
        let erase = move |sql: &Connection| {
            let Some(last) = length(sql, run)?.min(until).checked_sub(1) else { return Ok(()) };
            let commit = (run.as_bytes(), integer(last));
            sql.prepare_cached("DELETE FROM commits WHERE run = ? AND seq < ?")?.execute(commit)?;
            let empty = "UPDATE commits SET body = x'' WHERE run = ? AND seq = ?";
            sql.prepare_cached(empty)?.execute(commit).map(drop)
        };
        self.database.erase("erasing a log", erase).await
    }

    fn has_one_writer(&self) -> bool {
        true
    }
}

fn length(sql: &Connection, run: RunId) -> rusqlite::Result<u64> {
    let select = "SELECT ifnull(max(seq) + 1, 0) AS length FROM commits WHERE run = ?";
    sql.prepare_cached(select)?.query_row([run.as_bytes()], |row| number(row, "length"))
}

/// It stops once `budget` is spent, and before a commit of more than `largest` bytes.
fn read(
    sql: &Connection,
    run: RunId,
    from: u64,
    mut budget: usize,
    largest: usize,
) -> rusqlite::Result<LogPage> {
    // SQLite knows a blob's length without loading it.
    let select = "SELECT seq, iif(length(body) <= ?, body, NULL) FROM commits
        WHERE run = ? AND seq >= ? ORDER BY seq";
    let mut statement = sql.prepare_cached(select)?;
    let mut rows = statement.query((integer(largest), run.as_bytes(), integer(from)))?;
    let (mut bodies, mut reader) = (Vec::new(), None);
    while let Some(row) = rows.next()? {
        let fits = |stored: &&[u8]| compression::length(stored).is_none_or(|it| it <= largest);
        let Some(stored) = row.get_ref(1)?.as_blob_or_null()?.filter(|it| budget > 0 && fits(it))
        else {
            return Ok(LogPage { bodies, has_more: true });
        };
        let reader = match &mut reader {
            Some(reader) => reader,
            None => reader.insert(Reader::new().map_err(unreadable)?),
        };
        let body = reader.decompress(stored).map_err(unreadable)?;
        budget = budget.saturating_sub(body.len() + ROW_BYTES);
        bodies.resize((number(row, "seq")? - from) as usize, Vec::new());
        bodies.push(body);
    }
    Ok(LogPage { bodies, has_more: false })
}
