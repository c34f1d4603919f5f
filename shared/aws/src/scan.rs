//! Reads the shards of the `by_time` index as one list, and no further than it is asked to.

use std::collections::VecDeque;

use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder as Query;
use convoke_runtime::Millis;
use convoke_runtime::ports::{Comparison, PortResult};

use crate::index::SEARCHING;
use crate::item::{Item, read};
use crate::requests::{concurrently, failed};

/// A shard's pages double from the one to the other.
const FIRST_PAGE: i32 = 32;
const LARGEST_PAGE: i32 = 512;

pub(crate) struct Scan {
    shards: Vec<Shard>,
    is_descending: bool,
    /// The time of the last entry that was given.
    reached: Option<Millis>,
}

struct Shard {
    /// For its next page, if it may have one.
    query: Option<Query>,
    page: i32,
    entries: VecDeque<(Millis, Item)>,
}

impl Shard {
    async fn read_on(&mut self) -> PortResult<()> {
        let Some(query) = self.query.take() else { return Ok(()) };
        let found = query.clone().limit(self.page).send().await.map_err(failed(SEARCHING))?;
        for entry in found.items.unwrap_or_default() {
            self.entries.push_back((read(&entry, "time_ms")?, entry));
        }
        self.query = found.last_evaluated_key.map(|key| query.set_exclusive_start_key(Some(key)));
        self.page = LARGEST_PAGE.min(self.page * 2);
        Ok(())
    }
}

impl Scan {
    pub fn new(shards: impl Iterator<Item = Query>, is_descending: bool) -> Self {
        let shard = |query: Query| Shard {
            query: Some(query.scan_index_forward(!is_descending)),
            page: FIRST_PAGE,
            entries: VecDeque::new(),
        };
        Self { shards: shards.map(shard).collect(), is_descending, reached: None }
    }

    /// So many entries if there are, and then the others of the last one's millisecond.
    pub async fn next(&mut self, wanted: usize) -> PortResult<Vec<Item>> {
        let mut entries = Vec::new();
        loop {
            while self.shards.iter().any(|it| it.entries.is_empty() && it.query.is_some()) {
                // Those that will run out soon are read at the same time.
                let low = |it: &&mut Shard| it.entries.len() < it.page as usize / 8;
                concurrently(self.shards.iter_mut().filter(low).map(Shard::read_on)).await?;
            }
            let order = |time: Millis| if self.is_descending { Millis::MAX - time } else { time };
            let fronts = self.shards.iter_mut().filter_map(|it| Some((it.entries.front()?.0, it)));
            let Some((time, shard)) = fronts.min_by_key(|(time, _)| order(*time)) else {
                return Ok(entries);
            };
            if entries.len() >= wanted && self.reached != Some(time) {
                return Ok(entries);
            }
            entries.extend(shard.entries.pop_front().map(|(_, entry)| entry));
            self.reached = Some(time);
        }
    }

    /// The times of the entries that `next` has yet to give, if there are any.
    pub fn rest(&self) -> Option<Comparison> {
        let reached =
            self.reached.filter(|_| self.shards.iter().any(|it| !it.entries.is_empty()))?;
        Some(if self.is_descending {
            Comparison::Below(reached)
        } else {
            Comparison::Above(reached)
        })
    }
}
