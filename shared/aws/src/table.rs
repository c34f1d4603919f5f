//! The one DynamoDB table.
//!
//! | `pk`          | `sk`             | In the `by_time` index (`time_shard`, `time_ms`)   |
//! |---------------|------------------|----------------------------------------------------|
//! | `log#RUN`     | commit number    |                                                    |
//! | `wake#RUN`    | `-`              | `wake#N`, when it is due                           |
//! | `summary#RUN` | `-`              | `summary#N`, when it started                       |
//! |               |                  | or `asking#N`, while it waits for a person         |
//! | `claim#KEY`   | `-`              |                                                    |
//! | `doc#KEY`     | `-`              |                                                    |
//! | `live#RUN`    | `CALL#OFFSET`    |                                                    |
//! | `board#QUEUE` | `SINCE#RUN#CALL` |                                                    |
//! | `cost#NS#N`   | `DAY#GROUP`      |                                                    |
//! | `format#table`| `-`              |                                                    |
//! | `boards`      | `board#QUEUE`    |                                                    |

use std::ops::RangeInclusive;

use aws_config::SdkConfig;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::SdkError;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder as Query;
use aws_sdk_dynamodb::operation::update_item::UpdateItemError;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder as Update;
use aws_sdk_dynamodb::types::{
    AttributeValue, DeleteRequest, PutRequest, ReturnValuesOnConditionCheckFailure, WriteRequest,
};
use backon::Retryable;
use convoke_runtime::Millis;
use convoke_runtime::ports::{PortResult, Written};

use crate::bodies::Bodies;
use crate::item::{Item, SHARDS, item, number, require_body, text};
use crate::requests::{BACKOFF, concurrently, failed, in_batches};

pub(crate) const BY_TIME: &str = "by_time";
const MOST_WRITES_IN_A_BATCH: usize = 25;
/// How often a read is repeated because a writer replaced the item's S3 object meanwhile.
const MOST_REREADS: usize = 4;

pub(crate) struct Table {
    pub client: Client,
    pub name: String,
    pub bodies: Bodies,
}

/// How a conditional update ended, with the attributes that came back, if any.
pub(crate) enum Updated {
    Applied(Item),
    Refused(Item),
}

impl From<Updated> for Written {
    fn from(updated: Updated) -> Self {
        match updated {
            Updated::Applied(_) => Self::Done,
            Updated::Refused(_) => Self::Conflict,
        }
    }
}

impl Table {
    pub fn new(config: &SdkConfig, name: &str, bodies: Bodies) -> Self {
        Self { client: Client::new(config), name: name.to_owned(), bodies }
    }

    /// A conditional update, to be sent with `send_update`.
    pub fn update<const N: usize>(
        &self,
        key: Item,
        change: &str,
        condition: &str,
        values: [(&str, AttributeValue); N],
    ) -> Update {
        let update = self.client.update_item().table_name(&self.name).set_key(Some(key));
        update
            .update_expression(change)
            .condition_expression(condition)
            .set_expression_attribute_values(Some(item(values)))
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld)
    }

    /// A strongly consistent query of one partition, from sort key `from` on.
    pub fn partition(&self, pk: String, from: String) -> Query {
        let query = self.client.query().table_name(&self.name).consistent_read(true);
        query
            .key_condition_expression("pk = :pk AND sk >= :from")
            .set_expression_attribute_values(Some(item([(":pk", text(pk)), (":from", text(from))])))
    }

    /// The index's entries of one kind, from all shards. They may lag behind writes.
    pub async fn by_time(
        &self,
        doing: &str,
        kind: &str,
        times: RangeInclusive<Millis>,
    ) -> PortResult<Vec<Item>> {
        let shards = self.shards(kind, times).map(|query| all_pages(doing, query));
        Ok(concurrently(shards).await?.into_iter().flatten().collect())
    }

    /// A query of the index for each shard of one kind, oldest first.
    pub fn shards(
        &self,
        kind: &str,
        times: RangeInclusive<Millis>,
    ) -> impl Iterator<Item = Query> + use<> {
        let query = self.client.query().table_name(&self.name).index_name(BY_TIME);
        let query = query
            .key_condition_expression("time_shard = :shard AND time_ms BETWEEN :from AND :to")
            .expression_attribute_values(":from", number(*times.start()))
            .expression_attribute_values(":to", number(*times.end()));
        let of_shard = |shard| {
            query.clone().expression_attribute_values(":shard", text(format!("{kind}#{shard}")))
        };
        (0..SHARDS).map(of_shard).collect::<Vec<_>>().into_iter()
    }

    /// The item and its body, read again if a writer replaces the body's object meanwhile.
    pub async fn get_with_body(
        &self,
        doing: &str,
        key: Item,
    ) -> PortResult<Option<(Item, Vec<u8>)>> {
        let get = self.client.get_item().table_name(&self.name).set_key(Some(key));
        for _ in 0..MOST_REREADS {
            let found = get.clone().consistent_read(true).send().await.map_err(failed(doing))?;
            let Some(mut item) = found.item else { return Ok(None) };
            if let Some(body) = self.bodies.try_load(require_body(&mut item)?).await? {
                return Ok(Some((item, body)));
            }
        }
        Err(self.bodies.gone())
    }

    /// No two of the items may have the same key, here or in `delete_all`.
    pub async fn put_all(&self, doing: &str, items: Vec<Item>) -> PortResult<()> {
        let puts = items.into_iter().map(|item| {
            let put = PutRequest::builder().set_item(Some(item)).build().map_err(failed(doing))?;
            Ok(WriteRequest::builder().put_request(put).build())
        });
        self.write_all(doing, puts.collect::<PortResult<_>>()?).await
    }

    pub async fn delete_all(&self, doing: &str, keys: Vec<Item>) -> PortResult<()> {
        let deletes = keys.into_iter().map(|key| {
            let delete =
                DeleteRequest::builder().set_key(Some(key)).build().map_err(failed(doing))?;
            Ok(WriteRequest::builder().delete_request(delete).build())
        });
        self.write_all(doing, deletes.collect::<PortResult<_>>()?).await
    }

    async fn write_all(&self, doing: &str, writes: Vec<WriteRequest>) -> PortResult<()> {
        in_batches(doing, writes, MOST_WRITES_IN_A_BATCH, |batch| async move {
            let request = self.client.batch_write_item().request_items(&self.name, batch);
            let unprocessed = request.send().await.map_err(failed(doing))?.unprocessed_items;
            Ok(unprocessed.unwrap_or_default().into_values().flatten().collect())
        })
        .await
    }
}

pub(crate) async fn send_update(doing: &str, update: Update) -> PortResult<Updated> {
    // The SDK does not retry a write that meets a transaction.
    let met_transaction = |error: &SdkError<UpdateItemError>| {
        error.as_service_error().is_some_and(UpdateItemError::is_transaction_conflict_exception)
    };
    match (|| update.clone().send()).retry(BACKOFF).when(met_transaction).await {
        Ok(reply) => Ok(Updated::Applied(reply.attributes.unwrap_or_default())),
        Err(error) => match error.as_service_error() {
            Some(UpdateItemError::ConditionalCheckFailedException(refusal)) => {
                Ok(Updated::Refused(refusal.item.clone().unwrap_or_default()))
            }
            _ => Err(failed(doing)(error)),
        },
    }
}

pub(crate) async fn all_pages(doing: &str, query: Query) -> PortResult<Vec<Item>> {
    query.into_paginator().items().send().try_collect().await.map_err(failed(doing))
}
