//! Summaries of runs. The `by_time` index holds only each one's `facts`, which are enough to
//! filter, sort and count by; whole summaries are fetched for the page, or for a search by text or label.
//! Runs that wait for a person have shards of their own, so that the inbox reads no others.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};

use async_trait::async_trait;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder as Query;
use aws_sdk_dynamodb::types::{AttributeValue, KeysAndAttributes, ReturnValue};
use convoke_runtime::ports::{
    Comparison, Cost, Field, Index, Page, PortResult, Search, Summary, Term,
};
use convoke_runtime::views::Asks;
use convoke_runtime::{Millis, RunId};
use serde_json::json;
use tokio::sync::Mutex;

use crate::item::{
    Item, number, read, require_body, run_of, shard, singleton_key, take_body, text,
};
use crate::requests::{concurrently, failed, in_batches};
use crate::table::{Table, Updated, all_pages, send_update};
use crate::totals::COUNTED;

const KIND: &str = "summary";
const ASKING: &str = "asking";
/// Few, because every search reads them too. It may grow up to `SHARDS`, and never shrink.
const ASKING_SHARDS: u8 = 4;
const SEARCHING: &str = "searching runs";
/// Longer facts are stored as empty text, so that an index entry stays within one write unit.
const MOST_FACT_BYTES: usize = 700;
const MOST_READS_IN_A_BATCH: usize = 100;
/// Bounds the memory of a free-text search.
const MOST_FETCHED_AT_ONCE: usize = 1600;

#[async_trait]
impl Index for Table {
    async fn put(&self, summary: Summary) -> PortResult<()> {
        let doing = "storing a run's summary";
        let body = serde_json::to_vec(&summary).map_err(failed(doing))?;
        let stored = self.bodies.store("summaries/", &body).await?;
        let put = self.update(
            singleton_key(KIND, summary.run),
            "SET seq = :seq, time_shard = :shard, time_ms = :started, facts = :facts, body = :body",
            "attribute_not_exists(pk) OR seq <= :seq",
            [
                (":seq", number(summary.seq)),
                (":shard", shard_of(&summary)),
                (":started", number(summary.started)),
                (":facts", facts(&summary)),
                (":body", stored.clone().into()),
            ],
        );
        let (unused, old) = match send_update(doing, put.return_values(ReturnValue::AllOld)).await?
        {
            // If the SDK retried this write, the old body is the new one, and must be kept.
            Updated::Applied(mut old) => (take_body(&mut old).filter(|old| *old != stored), old),
            Updated::Refused(newer) => (Some(stored), newer),
        };
        self.bodies.discard(unused).await;
        self.count_costs(&summary, singleton_key(KIND, summary.run), old).await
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
        let (mut matches, undecided) = match named_runs(search) {
            Some(runs) => (Vec::new(), runs),
            None => self.filter_by_index(search).await?,
        };
        for runs in undecided.chunks(MOST_FETCHED_AT_ONCE) {
            let found = self.summaries(runs).await?.into_values().filter(|it| search.matches(it));
            matches.extend(found.map(|it| Summary {
                input: String::new(),
                output: String::new(),
                ..it
            }));
        }
        let Page { total, runs } = search.page(matches);
        let runs: Vec<_> = runs.iter().map(|summary| summary.run).collect();
        let mut whole = self.summaries(&runs).await?;
        Ok(Page { total, runs: runs.iter().filter_map(|run| whole.remove(run)).collect() })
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
    fn summary_shards(
        &self,
        started: RangeInclusive<Millis>,
        only_asking: bool,
    ) -> impl Iterator<Item = Query> + use<> {
        let others = (!only_asking).then(|| self.shards(KIND, started.clone()));
        let asking = self.shards(ASKING, started).take(ASKING_SHARDS.into());
        asking.chain(others.into_iter().flatten()).collect::<Vec<_>>().into_iter()
    }

    /// The matches that the index alone shows, and the runs whose whole summary must be checked.
    async fn filter_by_index(&self, search: &Search) -> PortResult<(Vec<Summary>, Vec<RunId>)> {
        let (mut matches, mut undecided) = (Vec::new(), Vec::new());
        let Some(started) = start_times(search) else { return Ok((matches, undecided)) };
        let mut by_terms = Search { text: None, ..search.clone() };
        by_terms.terms.retain(|term| !matches!(term.field, Field::Label(_)));
        let facts_suffice = by_terms.terms.len() == search.terms.len();
        let shards = self.summary_shards(started, search.terms.iter().any(wants_only_asking));
        let entries = concurrently(shards.map(|query| all_pages(SEARCHING, query))).await?;
        let mut seen = BTreeSet::new();
        for entry in entries.into_iter().flatten() {
            // The index may show a run in both shards while it moves between them.
            if !seen.insert(run_of(&entry)?) {
                continue;
            }
            match partial_summary(&entry)? {
                Some(summary) if !by_terms.matches(&summary) => {}
                Some(summary) if facts_suffice && search.matches(&summary) => matches.push(summary),
                _ => undecided.push(run_of(&entry)?),
            }
        }
        Ok((matches, undecided))
    }

    /// Leaves out runs that have no summary.
    async fn summaries(&self, runs: &[RunId]) -> PortResult<HashMap<RunId, Summary>> {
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

fn shard_of(summary: &Summary) -> AttributeValue {
    let [.., last] = summary.run.as_bytes();
    match summary.asks {
        Some(_) => text(format!("{ASKING}#{}", last % ASKING_SHARDS)),
        None => shard(KIND, summary.run),
    }
}

fn wants_only_asking(term: &Term) -> bool {
    let is_asking = |option: &String| Asks::ANYTHING.contains(&option.as_str());
    matches!(term, Term { field: Field::Asks, comparison: Comparison::OneOf(options) }
        if options.iter().all(is_asking))
}

fn facts(summary: &Summary) -> AttributeValue {
    let Summary { name, version, status, correlation_id, parent, updated, ended, .. } = summary;
    let task = (&summary.client, &summary.state, summary.changed, &summary.namespace);
    let facts =
        json!([name, version, status, correlation_id, parent, updated, ended, task, summary.asks]);
    let facts = facts.to_string();
    text(if facts.len() <= MOST_FACT_BYTES { facts } else { String::new() })
}

/// Has only the fields that terms and sorting use. `None` if its facts were too long to store.
fn partial_summary(entry: &Item) -> PortResult<Option<Summary>> {
    let facts: String = read(entry, "facts")?;
    let Ok((name, version, status, correlation_id, parent, updated, ended, task, asks)) =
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
    }))
}

/// The only runs that can match, if a term lists them.
fn named_runs(search: &Search) -> Option<Vec<RunId>> {
    search.terms.iter().find_map(|term| match term {
        Term { field: Field::Run, comparison: Comparison::OneOf(ids) } => {
            let runs: BTreeSet<RunId> = ids.iter().filter_map(|id| id.parse().ok()).collect();
            Some(runs.into_iter().collect())
        }
        _ => None,
    })
}

/// The start times that can match, if any can.
fn start_times(search: &Search) -> Option<RangeInclusive<Millis>> {
    let (mut first, mut last) = (0, Millis::MAX);
    for term in search.terms.iter().filter(|term| term.field == Field::Started) {
        match term.comparison {
            Comparison::Above(bound) => first = first.max(bound.checked_add(1)?),
            Comparison::Below(bound) => last = last.min(bound.checked_sub(1)?),
            Comparison::OneOf(_) | Comparison::Like(_) => {}
        }
    }
    (first <= last).then_some(first..=last)
}
