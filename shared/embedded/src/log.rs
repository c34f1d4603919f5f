//! Each run's commits.

use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use convoke_runtime::ports::{Log, PortResult, Written};
use convoke_runtime::{Millis, RunId};
use lru::LruCache;
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::database::{Database, integer, written};
use crate::wake;

/// How much of a log is read before the rest moves off the async thread.
const QUICK_BYTES: usize = 128 * 1024;
/// What stepping to a row costs, counted as bytes.
const ROW_BYTES: usize = 256;

const KNOWN_LENGTHS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);

pub(crate) struct LocalLog {
    database: Database,
    /// Each log's number of commits, which answers most reads: they find nothing new. The writer
    /// sets it before it commits, so it may be too high but never too low.
    lengths: Arc<Mutex<LruCache<RunId, u64>>>,
}

impl LocalLog {
    pub fn new(database: Database) -> Self {
        Self { database, lengths: Arc::new(LruCache::new(KNOWN_LENGTHS).into()) }
    }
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
        let lengths = Arc::clone(&self.lengths);
        self.database
            .write("appending to the log", move |sql| {
                let insert = "INSERT INTO commits VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
                let rows =
                    sql.prepare_cached(insert)?.execute((run.as_bytes(), integer(seq), &body))?;
                if rows > 0 {
                    lengths.lock().put(run, seq + 1);
                }
                if rows > 0 && wake.is_some() {
                    wake::store(sql, run, seq + 1, wake)?;
                }
                Ok(written(rows))
            })
            .await
    }

    async fn read(&self, run: RunId, from: u64) -> PortResult<Vec<Vec<u8>>> {
        if self.lengths.lock().get(&run).is_some_and(|&length| from >= length) {
            return Ok(Vec::new());
        }
        let doing = "reading the log";
        let (mut bodies, whole) =
            self.database.look_up(doing, |sql| read(sql, run, from, QUICK_BYTES))?;
        if !whole {
            let next = from + bodies.len() as u64;
            bodies.extend(
                self.database.scan(doing, move |sql| read(sql, run, next, usize::MAX)).await?.0,
            );
        }
        Ok(bodies)
    }

    async fn erase(&self, run: RunId, until: u64) -> PortResult<()> {
        let erased = self.database.write("erasing a log", move |sql| {
            let update = "UPDATE commits SET body = x'' WHERE run = ? AND seq < ?";
            sql.prepare_cached(update)?.execute((run.as_bytes(), integer(until))).map(written)
        });
        erased.await.map(drop)
    }

    fn has_one_writer(&self) -> bool {
        true
    }
}

/// The bodies from `from` on until `budget` is spent, and whether that is all of them.
fn read(
    sql: &Connection,
    run: RunId,
    from: u64,
    mut budget: usize,
) -> rusqlite::Result<(Vec<Vec<u8>>, bool)> {
    // SQLite knows a blob's length without loading it.
    let select = "SELECT iif(length(body) <= ?, body, NULL) FROM commits
        WHERE run = ? AND seq >= ? ORDER BY seq";
    let mut statement = sql.prepare_cached(select)?;
    let mut rows = statement.query((integer(budget), run.as_bytes(), integer(from)))?;
    let mut bodies = Vec::new();
    while let Some(row) = rows.next()? {
        match row.get::<_, Option<Vec<u8>>>(0)? {
            Some(body) if budget > 0 => {
                budget = budget.saturating_sub(body.len() + ROW_BYTES);
                bodies.push(body);
            }
            _ => return Ok((bodies, false)),
        }
    }
    Ok((bodies, true))
}
