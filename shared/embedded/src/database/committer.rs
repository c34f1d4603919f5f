//! The one connection that writes.

use std::collections::HashMap;
use std::time::Duration;

use convoke_runtime::ports::Written;
use rusqlite::Connection;

use super::waiting::Batch;

/// Emptying the WAL waits so long for readers to leave the WAL, and else is tried again later.
const WAIT_FOR_READERS: Duration = Duration::from_millis(100);
const USUAL_WAIT_FOR_A_LOCK: Duration = Duration::from_secs(5);

pub(super) struct Committer {
    pub sql: Connection,
    pub syncing: bool,
    /// Whether its last transaction was.
    pub is_quick: bool,
}

impl Committer {
    /// False if a reader was in the way.
    pub fn purge(&self) -> rusqlite::Result<bool> {
        self.sql.busy_timeout(WAIT_FOR_READERS)?;
        let is_busy = self.sql.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        self.sql.busy_timeout(USUAL_WAIT_FOR_A_LOCK)?;
        is_busy.map(|is_busy: bool| !is_busy)
    }

    pub fn transact(&mut self, batch: &Batch) -> rusqlite::Result<Vec<Written>> {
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
}
