//! Live text, an item for each piece. They expire.

use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use convoke_runtime::ports::{PortResult, Relay};

use crate::item::{key, malformed, number, read, sortable};
use crate::table::{Table, all_pages};

const KEPT_SECONDS: u64 = 3600;
/// Well within an item.
const LARGEST_PIECE: usize = 64 << 10;

fn partition_key(call: &str) -> String {
    format!("live#{call}")
}

#[async_trait]
impl Relay for Table {
    async fn add(&self, call: &str, mut offset: usize, mut piece: &str) -> PortResult<()> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut items = Vec::new();
        while !piece.is_empty() {
            let (first, rest) = piece.split_at(piece.floor_char_boundary(LARGEST_PIECE));
            let mut item = key(partition_key(call), sortable(offset as u64));
            item.insert("piece".into(), AttributeValue::B(Blob::new(first)));
            item.insert("expires".into(), number(now + KEPT_SECONDS));
            items.push(item);
            (offset, piece) = (offset + first.len(), rest);
        }
        self.put_all("relaying text", items).await
    }

    async fn since(&self, call: &str, offset: usize) -> PortResult<String> {
        let query = self.partition(partition_key(call), sortable(offset as u64));
        let mut text = String::new();
        for item in all_pages("reading live text", query).await? {
            if read::<usize>(&item, "sk")? != offset + text.len() {
                break;
            }
            let piece =
                item.get("piece").and_then(|it| str::from_utf8(it.as_b().ok()?.as_ref()).ok());
            text += piece.ok_or_else(|| malformed("piece"))?;
        }
        Ok(text)
    }
}
