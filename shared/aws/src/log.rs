//! Each run's commits, one item apiece.

use async_trait::async_trait;
use convoke_runtime::ports::{Log, LogPage, PortResult, Written};
use convoke_runtime::{Millis, RunId};

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::bodies::Stored;
use crate::item::{expiry_in, key, number, read, require_body, sortable, text};
use crate::requests::{failed, token};
use crate::table::{Table, Updated, all_pages, send_update};

const ERASED: Stored = Stored::Inline(Vec::new());
const USUAL_COMMIT_BYTES: usize = 2 << 10;
const LOADED_AT_ONCE: usize = 4;
/// Far longer than a function runs.
const STALE_WRITER_SECONDS: u64 = 24 * 60 * 60;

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

    async fn read_page(&self, run: RunId, from: u64, most_bytes: usize) -> PortResult<LogPage> {
        let limit = i32::try_from(most_bytes.div_ceil(USUAL_COMMIT_BYTES)).ok();
        let query = self.partition(partition_key(run), sortable(from)).set_limit(limit);
        let found = query.send().await.map_err(failed("reading the log"))?;
        let (mut next, mut stored) = (from, Vec::new());
        let mut page = LogPage { bodies: Vec::new(), has_more: found.last_evaluated_key.is_some() };
        for mut item in found.items.unwrap_or_default() {
            let (seq, body) = (read::<u64>(&item, "sk")?, require_body(&mut item)?);
            // A query is not a snapshot: it may miss one new commit and yet see the next.
            if seq != next && body != ERASED {
                page.has_more = false;
                break;
            }
            stored.extend((next..seq).map(|_| ERASED).chain([body]));
            next = seq + 1;
        }
        let mut loaded =
            stream::iter(stored).map(|it| self.bodies.load(it)).buffered(LOADED_AT_ONCE);
        let mut bytes = 0;
        while bytes < most_bytes
            && let Some(body) = loaded.try_next().await?
        {
            bytes += body.len();
            page.bodies.push(body);
        }
        page.has_more |= from + (page.bodies.len() as u64) < next;
        Ok(page)
    }

    async fn rewrite(&self, run: RunId, seq: u64, body: Vec<u8>) -> PortResult<()> {
        let prefix = object_prefix(run, seq);
        let stored = self.bodies.store(&prefix, &body).await?;
        let rewrite = self.update(
            key(partition_key(run), sortable(seq)),
            "SET body = :body",
            "size(body) > :none",
            [(":body", stored.clone().into()), (":none", number(0))],
        );
        match send_update("rewriting a commit", rewrite).await? {
            Updated::Applied(_) => {
                self.bodies
                    .delete_under(&prefix, |key| stored != Stored::Object(key.to_owned()))
                    .await
            }
            Updated::Refused(_) => {
                self.bodies.discard(Some(stored)).await;
                Ok(())
            }
        }
    }

    /// Each item is emptied, and expires once no stale writer can come. The last one stays.
    async fn erase(&self, run: RunId, until: u64) -> PortResult<()> {
        let doing = "erasing a log";
        let query = self.partition(partition_key(run), sortable(0));
        let mut items = all_pages(doing, query.projection_expression("pk, sk, expires")).await?;
        items.retain(|item| read::<u64>(item, "sk").is_ok_and(|seq| seq < until));
        items.retain(|item| !item.contains_key("expires"));
        let (last, expiry) = (items.len(), expiry_in(STALE_WRITER_SECONDS));
        for (item, count) in items.iter_mut().zip(1..) {
            item.insert("body".into(), ERASED.into());
            item.extend((count < last).then(|| ("expires".to_owned(), expiry.clone())));
        }
        // The last first, so that an item which has expired always has an empty one after it.
        let stays = Vec::from_iter(items.pop());
        self.put_all(doing, stays).await?;
        self.put_all(doing, items).await?;

        // Listing also finds what a writer or an erasure left behind when it was cut off.
        let end = object_prefix(run, until);
        self.bodies.delete_under(&folder(run), |key| *key < *end).await
    }
}
