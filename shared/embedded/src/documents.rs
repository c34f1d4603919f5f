//! Versioned state that spans runs.

use async_trait::async_trait;
use convoke_runtime::ports::{Document, Documents, PortResult, Written};
use rusqlite::{OptionalExtension, Row};

use crate::database::{Database, integer, number, written};

#[async_trait]
impl Documents for Database {
    async fn get(&self, key: &str) -> PortResult<Option<Document>> {
        let document =
            |row: &Row| Ok(Document { version: number(row, "version")?, body: row.get("body")? });
        self.look_up("reading a document", |sql| {
            let select = "SELECT version, body FROM documents WHERE key = ?";
            sql.prepare_cached(select)?.query_row([key], document).optional()
        })
    }

    async fn put(&self, key: &str, expected: u64, body: Vec<u8>) -> PortResult<Written> {
        let key = key.to_owned();
        let change = match expected {
            0 => "INSERT INTO documents VALUES (?1, ?2 + 1, ?3) ON CONFLICT DO NOTHING",
            _ => "UPDATE documents SET version = ?2 + 1, body = ?3 WHERE key = ?1 AND version = ?2",
        };
        self.write_unhurried("writing a document", move |sql| {
            sql.prepare_cached(change)?.execute((&key, integer(expected), &body)).map(written)
        })
        .await
    }
}
