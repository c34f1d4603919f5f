//! Totals of cost. A run's summary notes what of its costs is counted, and one transaction moves that
//! note and adds to the totals, so a repeated write adds nothing.

use std::ops::RangeInclusive;

use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::{AttributeValue, Delete, TransactWriteItem, Update};
use backon::BackoffBuilder;
use convoke_runtime::Millis;
use convoke_runtime::base::hash;
use convoke_runtime::ports::{Cost, PortError, PortResult, Summary};
use serde_json::{Map, Value, json};

use crate::item::{Item, item, key, malformed, number, read, sortable, text};
use crate::requests::{BACKOFF, concurrently, failed};
use crate::table::{Table, all_pages};

const COUNTING: &str = "adding to the totals";
const READING: &str = "reading the totals";
/// Each total is spread over this many items, since transactions on one item cancel each other. The
/// number may grow, and never shrink.
const SHARDS: u8 = 16;
/// A transaction takes 100 items.
const MOST_AT_ONCE: usize = 99;
pub(crate) const COUNTED: &str = "counted_costs";
/// Begins the name of each attribute that is a field of `Usage`.
const SUM: &str = "sum_";

/// A run that is over within this has had no nudge, and so most likely has nothing counted yet.
const SHORT_RUN: Millis = 60_000;

impl Table {
    /// Makes the summary's `listing` part of the transaction that counts its costs, which saves a
    /// write. False if that was not tried, or did nothing.
    pub(crate) async fn list_with_first_costs(
        &self,
        summary: &Summary,
        listing: &UpdateItemFluentBuilder,
    ) -> PortResult<bool> {
        let costs = Cost::uncounted(&summary.costs, &[]);
        let is_short = (summary.started..summary.started + SHORT_RUN).contains(&summary.ended);
        let (Some(change), Some(condition), true) = (
            listing.get_update_expression(),
            listing.get_condition_expression(),
            is_short && (1..=MOST_AT_ONCE).contains(&costs.len()),
        ) else {
            return Ok(false);
        };
        // A transaction gives nothing back, so it may replace no body that has an object.
        let has_no_object = "attribute_not_exists(body) OR attribute_type(body, :binary)";
        let list = (Update::builder().table_name(&self.name).set_key(listing.get_key().clone()))
            .update_expression(format!("{change}, {COUNTED} = :counted"))
            .condition_expression(format!(
                "({condition}) AND ({has_no_object}) AND attribute_not_exists({COUNTED})"
            ))
            .set_expression_attribute_values(listing.get_expression_attribute_values().clone())
            .expression_attribute_values(":counted", packed(&costs)?)
            .expression_attribute_values(":binary", text("B"));
        let partition = partition_of(summary);
        let additions = Vec::from_iter(costs.iter().map(|it| self.addition(&partition, it)));
        self.transact([list.build().map_err(failed(COUNTING))].into_iter().chain(additions), None)
            .await
    }

    /// `listed` is the summary's item as it was last seen, and `summary_key` its key.
    pub(crate) async fn count_costs(
        &self,
        summary: &Summary,
        summary_key: Item,
        mut listed: Item,
    ) -> PortResult<()> {
        let (partition, mut waits) = (partition_of(summary), BACKOFF.build());
        loop {
            let mut counted = counted_in(&listed)?;
            let mut more = Cost::uncounted(&summary.costs, &counted);
            if more.is_empty() || read::<u64>(&listed, "seq").is_ok_and(|seq| seq == u64::MAX) {
                return Ok(());
            }
            more.truncate(MOST_AT_ONCE);
            let additions: Vec<_> = more.iter().map(|it| self.addition(&partition, it)).collect();
            counted.iter_mut().for_each(|old| absorb(old, &mut more));
            let note = packed(&[counted, more].concat())?;
            let noting = self.noting(summary_key.clone(), listed.get(COUNTED), note.clone());
            if self.transact([noting].into_iter().chain(additions), None).await? {
                listed.insert(COUNTED.to_owned(), note);
                continue;
            }
            let wait = waits.next().ok_or_else(|| PortError::new(COUNTING, "too many writers"))?;
            tokio::time::sleep(wait).await;
            let get = self.client.get_item().table_name(&self.name).consistent_read(true);
            let found = get.set_key(Some(summary_key.clone())).send().await;
            listed = found.map_err(failed(COUNTING))?.item.unwrap_or_default();
        }
    }

    fn noting(
        &self,
        key: Item,
        old: Option<&AttributeValue>,
        new: AttributeValue,
    ) -> PortResult<Update> {
        let mut values = item([(":new", new), (":removed", number(u64::MAX))]);
        values.extend(old.map(|old| (":old".to_owned(), old.clone())));
        let is_unchanged = match old {
            Some(_) => format!("{COUNTED} = :old"),
            None => format!("attribute_not_exists({COUNTED})"),
        };
        (Update::builder().table_name(&self.name).set_key(Some(key)))
            .update_expression(format!("SET {COUNTED} = :new"))
            .condition_expression(format!("seq < :removed AND {is_unchanged}"))
            .set_expression_attribute_values(Some(values))
            .build()
            .map_err(failed(COUNTING))
    }

    fn addition(&self, partition: &str, cost: &Cost) -> PortResult<Update> {
        let group = json!(cost.group).to_string();
        let place = format!("{}#{}", sortable(cost.day), hash(group.as_bytes()));
        let mut values = item([(":day", number(cost.day)), (":group", text(group))]);
        let mut sums = Vec::new();
        for (name, amount) in json!(cost.usage).as_object().into_iter().flatten() {
            values.insert(format!(":{name}"), AttributeValue::N(amount.to_string()));
            sums.push(format!("{SUM}{name} :{name}"));
        }
        (Update::builder().table_name(&self.name))
            .set_key(Some(key(partition.to_owned(), place)))
            .update_expression(format!(
                "SET cost_day = :day, cost_group = :group ADD {}",
                sums.join(", ")
            ))
            .set_expression_attribute_values(Some(values))
            .build()
            .map_err(failed(COUNTING))
    }

    /// False if it was cancelled: by its condition, another transaction or throttling.
    async fn transact(
        &self,
        updates: impl Iterator<Item = PortResult<Update>>,
        delete: Option<Delete>,
    ) -> PortResult<bool> {
        let items = updates.map(|it| Ok(TransactWriteItem::builder().update(it?).build()));
        let delete = delete.map(|it| Ok(TransactWriteItem::builder().delete(it).build()));
        let items = items.chain(delete).collect::<PortResult<_>>()?;
        match self.client.transact_write_items().set_transact_items(Some(items)).send().await {
            Ok(_) => Ok(true),
            Err(error) => match error.as_service_error() {
                Some(TransactWriteItemsError::TransactionCanceledException(_)) => Ok(false),
                _ => Err(failed(COUNTING)(error)),
            },
        }
    }

    pub(crate) async fn drop_label_from_totals(
        &self,
        namespace: &str,
        key: &str,
        value: &str,
    ) -> PortResult<()> {
        for wait in BACKOFF.build() {
            let mut moves = Vec::new();
            for total in self.total_items(namespace, 0..=u64::MAX).await? {
                let bare = cost_in(&total)?.without_label(key, value);
                moves.extend(bare.map(|bare| self.move_total(total, bare)));
            }
            if concurrently(moves).await?.into_iter().all(|is_moved| is_moved) {
                return Ok(());
            }
            tokio::time::sleep(wait).await;
        }
        Err(PortError::new(COUNTING, "too many writers"))
    }

    /// False if the total has changed since it was read.
    async fn move_total(&self, total: Item, to: Cost) -> PortResult<bool> {
        let partition: String = read(&total, "pk")?;
        let sums = total.iter().filter(|(name, _)| name.starts_with(SUM));
        let tests = Vec::from_iter(sums.clone().map(|(name, _)| format!("{name} = :{name}")));
        let values = sums.map(|(name, sum)| (format!(":{name}"), sum.clone())).collect();
        let delete = (Delete::builder().table_name(&self.name))
            .set_key(Some(key(partition.clone(), read(&total, "sk")?)))
            .condition_expression(tests.join(" AND "))
            .set_expression_attribute_values(Some(values));
        let delete = delete.build().map_err(failed(COUNTING))?;
        self.transact([self.addition(&partition, &to)].into_iter(), Some(delete)).await
    }

    pub(crate) async fn read_totals(
        &self,
        namespace: &str,
        days: RangeInclusive<u64>,
    ) -> PortResult<Vec<Cost>> {
        self.total_items(namespace, days).await?.iter().map(cost_in).collect()
    }

    async fn total_items(
        &self,
        namespace: &str,
        days: RangeInclusive<u64>,
    ) -> PortResult<Vec<Item>> {
        let of_shard = |shard| {
            let query = self.partition(partition_key(namespace, shard), sortable(*days.start()));
            let query = query
                .key_condition_expression("pk = :pk AND sk BETWEEN :from AND :to")
                .expression_attribute_values(":to", text(format!("{}$", sortable(*days.end()))));
            all_pages(READING, query)
        };
        Ok(concurrently((0..SHARDS).map(of_shard)).await?.concat())
    }
}

fn partition_of(summary: &Summary) -> String {
    let [.., last] = summary.run.as_bytes();
    partition_key(&summary.namespace, last % SHARDS)
}

fn partition_key(namespace: &str, shard: u8) -> String {
    format!("cost#{namespace}#{shard}")
}

/// Moves into `counted` what `more` has for the same day and model.
fn absorb(counted: &mut Cost, more: &mut Vec<Cost>) {
    let is_same = |it: &Cost| it.day == counted.day && it.group.model == counted.group.model;
    if let Some(place) = more.iter().position(is_same) {
        counted.usage = counted.usage.plus(more.swap_remove(place).usage);
    }
}

fn packed(costs: &[Cost]) -> PortResult<AttributeValue> {
    let packed = zstd::encode_all(json!(costs).to_string().as_bytes(), 0);
    Ok(AttributeValue::B(Blob::new(packed.map_err(failed(COUNTING))?)))
}

fn counted_in(listed: &Item) -> PortResult<Vec<Cost>> {
    let Some(AttributeValue::B(packed)) = listed.get(COUNTED) else { return Ok(Vec::new()) };
    let text = zstd::decode_all(packed.as_ref()).map_err(|_| malformed(COUNTED))?;
    serde_json::from_slice(&text).map_err(|_| malformed(COUNTED))
}

fn cost_in(total: &Item) -> PortResult<Cost> {
    let mut usage = Map::new();
    for (attribute, name) in total.keys().filter_map(|it| Some((it, it.strip_prefix(SUM)?))) {
        usage.insert(name.to_owned(), read::<u64>(total, attribute)?.into());
    }
    let (day, group) = (read::<u64>(total, "cost_day")?, read::<Value>(total, "cost_group")?);
    serde_json::from_value(json!({ "day": day, "group": group, "usage": usage }))
        .map_err(failed(READING))
}
