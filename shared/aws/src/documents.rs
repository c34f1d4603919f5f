//! Versioned state that spans runs.

use async_trait::async_trait;
use aws_sdk_dynamodb::types::ReturnValue;
use convoke_runtime::ports::{Document, Documents, PortResult, Written};

use crate::item::{Item, number, read, singleton_key, take_body, text};
use crate::requests::{failed, token};
use crate::table::{Table, Updated, send_update};

/// When the SDK repeats a write whose reply was lost, others may have written since. So the item
/// keeps the tokens of this many versions.
const REMEMBERED_WRITERS: u64 = 8;

#[async_trait]
impl Documents for Table {
    async fn get(&self, key: &str) -> PortResult<Option<Document>> {
        let found = self.get_with_body("reading a document", item_key(key)).await?;
        found.map(|(item, body)| Ok(Document { version: read(&item, "seq")?, body })).transpose()
    }

    async fn put(&self, key: &str, expected: u64, body: Vec<u8>) -> PortResult<Written> {
        self.replace_document(key, expected, body, "").await
    }

    /// Most that are asked for do not exist, and a read costs a fifth of a write.
    async fn delete(&self, key: &str) -> PortResult<()> {
        let (doing, key) = ("deleting a document", item_key(key));
        let get = self.client.get_item().table_name(&self.name).consistent_read(true);
        let found = get.set_key(Some(key.clone())).send().await.map_err(failed(doing))?;
        let Some(mut item) = found.item else { return Ok(()) };
        self.delete_all(doing, vec![key]).await?;
        self.bodies.discard(take_body(&mut item)).await;
        Ok(())
    }
}

impl Table {
    /// `more` goes on with the update expression.
    pub(crate) async fn replace_document(
        &self,
        key: &str,
        expected: u64,
        body: Vec<u8>,
        more: &str,
    ) -> PortResult<Written> {
        let stored = self.bodies.store("documents/", &body).await?;
        let (slot, writer) = (format!("writer{}", expected % REMEMBERED_WRITERS), text(token()));
        let put = self.update(
            item_key(key),
            &format!("SET seq = :expected + :one, body = :body, {slot} = :writer{more}"),
            if expected == 0 { "attribute_not_exists(pk)" } else { "seq = :expected" },
            [
                (":expected", number(expected)),
                (":one", number(1)),
                (":body", stored.clone().into()),
                (":writer", writer.clone()),
            ],
        );
        let (written, unused) = match send_update(
            "writing a document",
            put.return_values(ReturnValue::AllOld),
        )
        .await?
        {
            Updated::Applied(mut old) => (Written::Done, take_body(&mut old)),
            Updated::Refused(found) if found.get(&slot) == Some(&writer) => (Written::Done, None),
            Updated::Refused(_) => (Written::Conflict, Some(stored)),
        };
        self.bodies.discard(unused).await;
        Ok(written)
    }
}

pub(crate) fn item_key(key: &str) -> Item {
    singleton_key("doc", key)
}
