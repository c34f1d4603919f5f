//! Versioned state that spans runs.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use convoke_runtime::ports::{Document, Documents, PortResult, Written};
use lru::LruCache;
use parking_lot::Mutex;
use rusqlite::{OptionalExtension, Row};

use crate::database::{Database, Pace, integer, number, written};

const MOST_KEPT: NonZeroUsize = NonZeroUsize::MIN.saturating_add(255);
const LARGEST_KEPT: usize = 8 << 10;
/// A larger one stands for many changes already, so waiting for others to share its sync gains nothing.
const LARGEST_UNHURRIED: usize = 1 << 10;

pub(crate) struct LocalDocuments {
    database: Database,
    /// The last write of each, since a budget is read again after every one. The writer empties the
    /// entry before it commits, and the caller fills it afterwards, so none is ever stale.
    last_written: Arc<Mutex<LruCache<String, Arc<OnceLock<Document>>>>>,
}

impl LocalDocuments {
    pub fn new(database: Database) -> Self {
        Self { database, last_written: Arc::new(LruCache::new(MOST_KEPT).into()) }
    }
}

#[async_trait]
impl Documents for LocalDocuments {
    async fn get(&self, key: &str) -> PortResult<Option<Document>> {
        if let Some(document) = self.last_written.lock().get(key).and_then(|it| it.get()) {
            return Ok(Some(document.clone()));
        }
        let document =
            |row: &Row| Ok(Document { version: number(row, "version")?, body: row.get("body")? });
        self.database.look_up("reading a document", |sql| {
            let select = "SELECT version, body FROM documents WHERE key = ?";
            sql.prepare_cached(select)?.query_row([key], document).optional()
        })
    }

    async fn put(&self, key: &str, expected: u64, body: Vec<u8>) -> PortResult<Written> {
        let copy = (body.len() <= LARGEST_KEPT).then(|| body.clone());
        let pace = if body.len() <= LARGEST_UNHURRIED { Pace::UNHURRIED } else { Pace::PROMPT };
        let entry = Arc::<OnceLock<_>>::default();
        let (key, last_written, empty) = (key.to_owned(), self.last_written.clone(), entry.clone());
        let change = match expected {
            0 => "INSERT INTO documents VALUES (?1, ?2 + 1, ?3) ON CONFLICT DO NOTHING",
            _ => "UPDATE documents SET version = ?2 + 1, body = ?3 WHERE key = ?1 AND version = ?2",
        };
        let write = self.database.write_at(pace, "writing a document", move |sql| {
            last_written.lock().put(key.clone(), empty.clone());
            sql.prepare_cached(change)?.execute((&key, integer(expected), &body)).map(written)
        });
        let written = write.await?;
        if let Some(body) = copy.filter(|_| written == Written::Done) {
            entry.get_or_init(|| Document { version: expected + 1, body });
        }
        Ok(written)
    }

    async fn delete(&self, key: &str) -> PortResult<()> {
        if self.get(key).await?.is_none() {
            return Ok(());
        }
        let (key, last_written) = (key.to_owned(), self.last_written.clone());
        let delete = self.database.erase("deleting a document", move |sql| {
            last_written.lock().pop(&key);
            sql.prepare_cached("DELETE FROM documents WHERE key = ?")?.execute([&key]).map(drop)
        });
        delete.await
    }
}
