//! Summaries of runs. The `by_time` index holds only each one's `facts`, which are enough to
//! filter, sort and count by; whole summaries are fetched for the page, or for a search by text or label.
//! Runs that wait for a person have shards of their own, so that the inbox reads no others.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};

use async_trait::async_trait;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder as Query;
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes, ReturnValue};
use convoke_runtime::ports::{Cost, Index, Page, PortResult, Search, Summary};
use convoke_runtime::{Millis, RunId};
use serde_json::json;
use tokio::sync::Mutex;

use crate::item::{
    Item, number, read, require_body, run_of, shard, singleton_key, take_body, text,
};
use crate::requests::{concurrently, failed, in_batches};
use crate::table::{Table, Updated, send_update};
use crate::totals::COUNTED;

const KIND: &str = "summary";
const ASKING: &str = "asking";
/// Few, because every search reads them too. It may grow up to `SHARDS`, and never shrink.
const ASKING_SHARDS: u8 = 4;
pub(crate) const SEARCHING: &str = "searching runs";
/// Longer facts are stored as empty text, so that an index entry stays within one write unit.
const MOST_FACT_BYTES: usize = 700;
const MOST_READS_IN_A_BATCH: usize = 100;

#[async_trait]
impl Index for Table {
    async fn put(&self, summary: Summary) -> PortResult<()> {
        let doing = "storing a run's summary";
        let body = serde_json::to_vec(&summary).map_err(failed(doing))?;
        let stored = self.bodies.store("summaries/", &body).await?;
        let (key, change, is_newer) = (
            singleton_key(KIND, summary.run),
            "SET seq = :seq, time_shard = :shard, time_ms = :started, facts = :facts, body = :body",
            "attribute_not_exists(pk) OR seq <= :seq",
        );
        let values = [
            (":seq", number(summary.seq)),
            (":shard", shard_of(&summary)),
            (":started", number(summary.started)),
            (":facts", facts(&summary)),
            (":body", stored.clone().into()),
        ];
        let put = self.update(key.clone(), change, is_newer, values);
        if self.list_with_first_costs(&summary, &put).await? {
            return Ok(());
        }
        let (unused, old) = match send_update(doing, put.return_values(ReturnValue::AllOld)).await?
        {
            // If the SDK retried this write, the old body is the new one, and must be kept.
            Updated::Applied(mut old) => (take_body(&mut old).filter(|old| *old != stored), old),
            Updated::Refused(newer) => (Some(stored), newer),
        };
        self.bodies.discard(unused).await;
        self.count_costs(&summary, key, old).await
    }

    async fn totals(&self, namespace: &str, days: RangeInclusive<u64>) -> PortResult<Vec<Cost>> {
        self.read_totals(namespace, days).await
    }

    async fn drop_label(&self, namespace: &str, key: &str, value: &str) -> PortResult<()> {
        self.drop_label_from_totals(namespace, key, value).await
    }

    /// Leaves a tombstone: an item outside `by_time`, with a null body and the highest `seq`.
    async fn remove(&self, run: RunId) -> PortResult<()> {
        let null = self.bodies.store("summaries/", b"null").await?;
        let remove = self.update(
            singleton_key(KIND, run),
            &format!("SET seq = :seq, body = :body REMOVE time_shard, time_ms, facts, {COUNTED}"),
            "attribute_not_exists(pk) OR seq < :seq",
            [(":seq", number(u64::MAX)), (":body", null.into())],
        );
        let remove = remove.return_values(ReturnValue::AllOld);
        if let Updated::Applied(mut old) = send_update("removing a run's summary", remove).await? {
            self.bodies.discard(take_body(&mut old)).await;
        }
        Ok(())
    }

    async fn search(&self, search: &Search) -> PortResult<Page> {
        self.find(search).await
    }

    async fn oldest(
        &self,
        started: Range<Millis>,
        most: usize,
    ) -> PortResult<Vec<(Millis, RunId)>> {
        if started.is_empty() || most == 0 {
            return Ok(Vec::new());
        }
        let limit = i32::try_from(most).unwrap_or(i32::MAX);
        let shards =
            self.summary_shards(started.start..=started.end - 1, false).map(|query| async move {
                let mut entries = query.limit(limit).into_paginator().items().send();
                let mut first = Vec::new();
                while first.len() < most
                    && let Some(entry) = entries.try_next().await.map_err(failed(SEARCHING))?
                {
                    first.push((read::<Millis>(&entry, "time_ms")?, run_of(&entry)?));
                }
                PortResult::Ok(first)
            });
        let mut runs = concurrently(shards).await?.concat();
        runs.sort_unstable();
        runs.truncate(most);
        Ok(runs)
    }
}

impl Table {
    pub(crate) fn summary_shards(
        &self,
        started: RangeInclusive<Millis>,
        only_asking: bool,
    ) -> impl Iterator<Item = Query> + use<> {
        let others = (!only_asking).then(|| self.shards(KIND, started.clone()));
        let asking = self.shards(ASKING, started).take(ASKING_SHARDS.into());
        asking.chain(others.into_iter().flatten()).collect::<Vec<_>>().into_iter()
    }

    /// Leaves out runs that have no summary.
    pub(crate) async fn summaries(&self, runs: &[RunId]) -> PortResult<HashMap<RunId, Summary>> {
        let items = &Mutex::new(Vec::new());
        let keys = runs.iter().map(|run| singleton_key(KIND, run)).collect();
        in_batches(SEARCHING, keys, MOST_READS_IN_A_BATCH, |keys| async move {
            let keys = KeysAndAttributes::builder().set_keys(Some(keys)).build();
            let get = self.client.batch_get_item();
            let get = get.request_items(&self.name, keys.map_err(failed(SEARCHING))?);
            let reply = get.send().await.map_err(failed(SEARCHING))?;
            items.lock().await.extend(reply.responses.unwrap_or_default().into_values().flatten());
            let unprocessed = reply.unprocessed_keys.unwrap_or_default();
            Ok(unprocessed.into_values().flat_map(|unprocessed| unprocessed.keys).collect())
        })
        .await?;

        let mut summaries = HashMap::new();
        for item in items.lock().await.iter_mut() {
            let run = run_of(item)?;
            let body = match self.bodies.try_load(require_body(item)?).await? {
                None => {
                    self.get_with_body(SEARCHING, singleton_key(KIND, run)).await?.map(|it| it.1)
                }
                found => found,
            };
            if let Some(body) = body {
                let summary: Option<Summary> =
                    serde_json::from_slice(&body).map_err(failed(SEARCHING))?;
                summaries.extend(summary.map(|summary| (run, summary)));
            }
        }
        Ok(summaries)
    }
}

pub(crate) fn shard_of(summary: &Summary) -> AttributeValue {
    let [.., last] = summary.run.as_bytes();
    match summary.asks {
        Some(_) => text(format!("{ASKING}#{}", last % ASKING_SHARDS)),
        None => shard(KIND, summary.run),
    }
}

pub(crate) fn facts(summary: &Summary) -> AttributeValue {
    let Summary { name, version, status, correlation_id, parent, updated, ended, .. } = summary;
    let task = (&summary.client, &summary.state, summary.changed, &summary.namespace);
    let Summary { asks, origin, .. } = summary;
    let facts =
        json!([name, version, status, correlation_id, parent, updated, ended, task, asks, origin]);
    let facts = facts.to_string();
    text(if facts.len() <= MOST_FACT_BYTES { facts } else { String::new() })
}

/// Has only the fields that terms and sorting use. `None` if its facts were too long to store,
/// or are release 0.1.0's and have yet to be listed anew.
pub(crate) fn partial_summary(entry: &Item) -> PortResult<Option<Summary>> {
    let facts: String = read(entry, "facts")?;
    let Ok((name, version, status, correlation_id, parent, updated, ended, task, asks, origin)) =
        serde_json::from_str(&facts)
    else {
        return Ok(None);
    };
    let (client, state, changed, namespace) = task;
    Ok(Some(Summary {
        run: run_of(entry)?,
        seq: 0,
        name,
        version,
        status,
        correlation_id,
        parent,
        priority: 0,
        started: read(entry, "time_ms")?,
        updated,
        ended,
        input: String::new(),
        output: String::new(),
        reason: None,
        failed_refs: Vec::new(),
        namespace,
        client,
        state,
        changed,
        asks,
        labels: BTreeMap::new(),
        costs: Vec::new(),
        origin,
        outcome: None,
    }))
}
