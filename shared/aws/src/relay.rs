//! Live text, an item for each piece. They expire.

use async_trait::async_trait;
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use convoke_runtime::ports::{PortResult, Relay};
use convoke_runtime::{CallNo, RunId};

use crate::item::{expiry_in, key, malformed, sortable, text};
use crate::table::{Table, all_pages};

const KEPT_SECONDS: u64 = 3600;
/// Well within an item.
const LARGEST_PIECE: usize = 64 << 10;

fn partition_key(run: RunId) -> String {
    format!("live#{run}")
}

fn sort_key(call: CallNo, offset: usize) -> String {
    format!("{}#{}", sortable(call), sortable(offset as u64))
}

#[async_trait]
impl Relay for Table {
    async fn add(
        &self,
        run: RunId,
        call: CallNo,
        mut offset: usize,
        mut piece: &str,
    ) -> PortResult<()> {
        let mut items = Vec::new();
        while !piece.is_empty() {
            let (first, rest) = piece.split_at(piece.floor_char_boundary(LARGEST_PIECE));
            let mut item = key(partition_key(run), sort_key(call, offset));
            item.insert("piece".into(), AttributeValue::B(Blob::new(first)));
            item.insert("expires".into(), expiry_in(KEPT_SECONDS));
            items.push(item);
            (offset, piece) = (offset + first.len(), rest);
        }
        self.put_all("relaying text", items).await
    }

    async fn since(&self, run: RunId, call: CallNo, offset: usize) -> PortResult<String> {
        let query = (self.partition(partition_key(run), sort_key(call, offset)))
            .key_condition_expression("pk = :pk AND sk BETWEEN :from AND :to")
            .expression_attribute_values(":to", text(sort_key(call, usize::MAX)));
        let mut found = String::new();
        for item in all_pages("reading live text", query).await? {
            if item.get("sk") != Some(&text(sort_key(call, offset + found.len()))) {
                break;
            }
            let piece =
                item.get("piece").and_then(|it| str::from_utf8(it.as_b().ok()?.as_ref()).ok());
            found += piece.ok_or_else(|| malformed("piece"))?;
        }
        Ok(found)
    }

    async fn erase(&self, run: RunId) -> PortResult<()> {
        let (doing, query) =
            ("erasing live text", self.partition(partition_key(run), sort_key(0, 0)));
        self.delete_all(doing, all_pages(doing, query.projection_expression("pk, sk")).await?).await
    }
}
