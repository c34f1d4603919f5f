//! Keys and attributes. No attribute's name is one of DynamoDB's reserved words.

use std::collections::HashMap;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use convoke_runtime::RunId;
use convoke_runtime::ports::{PortError, PortResult};

use crate::bodies::Stored;

/// Spreads the index's writes, since a partition takes 1,000 a second. It may grow, never shrink.
pub(crate) const SHARDS: u8 = 24;

pub(crate) type Item = HashMap<String, AttributeValue>;

pub(crate) fn item<const N: usize>(attributes: [(&str, AttributeValue); N]) -> Item {
    attributes.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

pub(crate) fn key(pk: String, sk: String) -> Item {
    item([("pk", text(pk)), ("sk", text(sk))])
}

/// The key of an item that has a partition to itself.
pub(crate) fn singleton_key(kind: &str, name: impl std::fmt::Display) -> Item {
    key(format!("{kind}#{name}"), "-".into())
}

/// The run in a key made by `singleton_key`.
pub(crate) fn run_of(item: &Item) -> PortResult<RunId> {
    let pk: String = read(item, "pk")?;
    pk.split_once('#').and_then(|(_, run)| run.parse().ok()).ok_or_else(|| malformed("pk"))
}

/// Chosen by the id's last byte, which is random in every kind of run id.
pub(crate) fn shard(kind: &str, run: RunId) -> AttributeValue {
    let [.., last] = run.as_bytes();
    text(format!("{kind}#{}", last % SHARDS))
}

/// Text that sorts as the number does.
pub(crate) fn sortable(number: u64) -> String {
    format!("{number:020}")
}

pub(crate) fn text(text: impl Into<String>) -> AttributeValue {
    AttributeValue::S(text.into())
}

pub(crate) fn number(number: u64) -> AttributeValue {
    AttributeValue::N(number.to_string())
}

/// The table's TTL attribute, for an item that expires so long from now.
pub(crate) fn expiry_in(seconds: u64) -> AttributeValue {
    number(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() + seconds)
}

impl From<Stored> for AttributeValue {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Inline(compressed) => Self::B(Blob::new(compressed)),
            Stored::Object(key) => Self::S(key),
        }
    }
}

pub(crate) fn read<T: FromStr>(item: &Item, name: &str) -> PortResult<T> {
    let value = match item.get(name) {
        Some(AttributeValue::S(value) | AttributeValue::N(value)) => value.parse().ok(),
        _ => None,
    };
    value.ok_or_else(|| malformed(name))
}

pub(crate) fn take_body(item: &mut Item) -> Option<Stored> {
    match item.remove("body")? {
        AttributeValue::B(compressed) => Some(Stored::Inline(compressed.into_inner())),
        AttributeValue::S(key) => Some(Stored::Object(key)),
        _ => None,
    }
}

pub(crate) fn require_body(item: &mut Item) -> PortResult<Stored> {
    take_body(item).ok_or_else(|| malformed("body"))
}

pub(crate) fn malformed(name: &str) -> PortError {
    PortError::new("reading the table", format!("an item's `{name}` is not as Convoke writes it"))
}
