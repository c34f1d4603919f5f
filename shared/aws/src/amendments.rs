//! A document's changes, as a list in its item. Adding to a list is atomic, and needs no condition.

use async_trait::async_trait;
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue};
use convoke_runtime::ports::{Amended, Amendments, Document, PortResult};

use crate::documents::item_key;
use crate::item::{Item, item, malformed, number, read, require_body};
use crate::table::{Table, Updated, send_update};

const CHANGES: &str = "changes";

#[async_trait]
impl Amendments for Table {
    async fn amended(&self, key: &str) -> PortResult<Option<Amended>> {
        let found = self.get_with_body("reading a document", item_key(key)).await?;
        found.map(|(item, body)| amended(item, body)).transpose()
    }

    async fn amend(
        &self,
        key: &str,
        first: Vec<u8>,
        change: Vec<u8>,
    ) -> PortResult<Option<Amended>> {
        let values = item([
            (":change", AttributeValue::L(vec![AttributeValue::B(Blob::new(change))])),
            (":none", AttributeValue::L(Vec::new())),
            (":body", self.bodies.store("documents/", &first).await?.into()),
            (":one", number(1)),
        ]);
        let add = (self.client.update_item().table_name(&self.name).set_key(Some(item_key(key))))
            .update_expression(format!(
                "SET {CHANGES} = list_append(if_not_exists({CHANGES}, :none), :change), \
                 body = if_not_exists(body, :body), seq = if_not_exists(seq, :one)"
            ))
            .set_expression_attribute_values(Some(values))
            .return_values(ReturnValue::AllNew);
        let (Updated::Applied(mut item) | Updated::Refused(mut item)) =
            send_update("changing a document", add).await?;
        let body = self.bodies.try_load(require_body(&mut item)?).await?;
        body.map(|body| amended(item, body)).transpose()
    }

    async fn fold(
        &self,
        key: &str,
        expected: u64,
        changes: usize,
        body: Vec<u8>,
    ) -> PortResult<()> {
        let folded = Vec::from_iter((0..changes).map(|place| format!("{CHANGES}[{place}]")));
        let removal = format!(" REMOVE {}", folded.join(", "));
        self.replace_document(key, expected, body, &removal).await.map(drop)
    }
}

fn amended(mut item: Item, body: Vec<u8>) -> PortResult<Amended> {
    let bytes = |change| match change {
        AttributeValue::B(bytes) => Ok(bytes.into_inner()),
        _ => Err(malformed(CHANGES)),
    };
    let changes = match item.remove(CHANGES) {
        Some(AttributeValue::L(all)) => all.into_iter().map(bytes).collect::<PortResult<_>>()?,
        Some(_) => return Err(malformed(CHANGES)),
        None => Vec::new(),
    };
    Ok(Amended { document: Document { version: read(&item, "seq")?, body }, changes })
}
