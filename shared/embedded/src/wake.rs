//! Wake records: when the sweeper must next check each open run.

use async_trait::async_trait;
use convoke_runtime::ports::{PortResult, Wake};
use convoke_runtime::{Millis, RunId};
use rusqlite::Connection;

use crate::database::{Database, integer, run_id};

#[async_trait]
impl Wake for Database {
    async fn set(&self, run: RunId, version: u64, at: Option<Millis>) -> PortResult<()> {
        self.write_later("setting a wake record", None, move |sql| store(sql, run, version, at))
    }

    async fn due(&self, by: Millis) -> PortResult<Vec<RunId>> {
        let doing = "listing the runs that are due";
        self.catch_up(doing).await?;
        self.scan(doing, move |sql| {
            let mut select = sql.prepare_cached("SELECT run FROM wakes WHERE at <= ?")?;
            select.query_map([integer(by)], |row| run_id(row.get(0)?))?.collect()
        })
        .await
    }
}

pub(crate) fn store(
    sql: &Connection,
    run: RunId,
    version: u64,
    at: Option<Millis>,
) -> rusqlite::Result<()> {
    let upsert = "INSERT INTO wakes VALUES (?1, ?2, ?3)
        ON CONFLICT DO UPDATE SET version = ?2, at = ?3 WHERE version <= ?2";
    let delete = "DELETE FROM wakes WHERE run = ? AND version <= ?";
    let (run, version) = (run.to_string(), integer(version));
    match at {
        Some(at) => sql.prepare_cached(upsert)?.execute((run, version, integer(at))).map(drop),
        None => sql.prepare_cached(delete)?.execute((run, version)).map(drop),
    }
}
