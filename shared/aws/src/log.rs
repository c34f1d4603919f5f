//! Each run's commits, one item apiece.

use async_trait::async_trait;
use convoke_runtime::ports::{Log, PortResult, Written};
use convoke_runtime::{Millis, RunId};

use crate::bodies::Stored;
use crate::item::{key, read, require_body, sortable, text};
use crate::requests::{concurrently, token};
use crate::table::{Table, Updated, all_pages, send_update};

fn partition_key(run: RunId) -> String {
    format!("log#{run}")
}

fn folder(run: RunId) -> String {
    format!("commits/{run}/")
}

/// Sorts below the keys of this commit's objects, and above those of earlier commits.
fn object_prefix(run: RunId, seq: u64) -> String {
    format!("{}{}-", folder(run), sortable(seq))
}

#[async_trait]
impl Log for Table {
    async fn append(
        &self,
        run: RunId,
        seq: u64,
        body: Vec<u8>,
        wake: Option<Millis>,
    ) -> PortResult<Written> {
        if let Some(at) = wake {
            self.wake_before_append(run, seq + 1, at).await?;
        }
        let stored = self.bodies.store(&object_prefix(run, seq), &body).await?;
        let append = self.update(
            key(partition_key(run), sortable(seq)),
            "SET body = :body, writer = :writer",
            // The SDK repeats a write whose reply was lost.
            "attribute_not_exists(pk) OR writer = :writer",
            [(":body", stored.clone().into()), (":writer", text(token()))],
        );
        let updated = send_update("appending to the log", append).await?;
        if let Updated::Refused(_) = updated {
            self.bodies.discard(Some(stored)).await;
        }
        Ok(updated.into())
    }

    async fn read(&self, run: RunId, from: u64) -> PortResult<Vec<Vec<u8>>> {
        let query = self.partition(partition_key(run), sortable(from));
        let mut bodies = Vec::new();
        for (mut item, seq) in all_pages("reading the log", query).await?.into_iter().zip(from..) {
            // A query is not a snapshot: it may miss one new commit and yet see the next.
            if read::<u64>(&item, "sk")? != seq {
                break;
            }
            bodies.push(self.bodies.load(require_body(&mut item)?));
        }
        concurrently(bodies).await
    }

    async fn erase(&self, run: RunId, until: u64) -> PortResult<()> {
        let doing = "erasing a log";
        let query = self.partition(partition_key(run), sortable(0));
        let mut emptied = Vec::new();
        for mut item in all_pages(doing, query.projection_expression("pk, sk")).await? {
            if read::<u64>(&item, "sk")? < until {
                item.insert("body".into(), Stored::Inline(Vec::new()).into());
                emptied.push(item);
            }
        }
        self.put_all(doing, emptied).await?;

        // Listing also finds what a writer or an erasure left behind when it was cut off.
        let end = object_prefix(run, until);
        let mut objects = self.bodies.keys_under(&folder(run)).await?;
        objects.retain(|key| *key < end);
        concurrently(objects.into_iter().map(|key| self.bodies.delete(key))).await.map(drop)
    }
}
