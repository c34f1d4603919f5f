//! Offers to workers, a partition for each queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_dynamodb::types::Select;
use convoke_runtime::Millis;
use convoke_runtime::ports::{Board, Offer, PortResult};
use tokio::sync::Mutex;

use crate::item::{Item, key, malformed, number, read, sortable, text};
use crate::requests::{concurrently, failed, token};
use crate::table::{Table, Updated, all_pages, send_update};

/// The partition that names every queue that ever had an offer.
const ALL_QUEUES: &str = "boards";
const QUEUE_PREFIX: &str = "board#";
/// A poll is billed for every offer that it reads, hidden or not. A page costs a few read units.
const OFFERS_IN_A_PAGE: i32 = 100;
const VISIBLE: &str = "attribute_not_exists(hidden_until) OR hidden_until <= :now";

pub(crate) struct TableBoard {
    table: Arc<Table>,
    /// The queues that this process has already put in `ALL_QUEUES`.
    listed: Mutex<BTreeSet<String>>,
}

impl TableBoard {
    pub fn new(table: Arc<Table>) -> Self {
        Self { table, listed: Mutex::default() }
    }

    async fn register_queues(&self, offers: &[Offer]) -> PortResult<()> {
        let mut listed = self.listed.lock().await;
        let queues = offers.iter().map(|offer| &offer.queue);
        let new: BTreeSet<_> = queues.filter(|queue| !listed.contains(*queue)).cloned().collect();
        let items = new.iter().map(|queue| key(ALL_QUEUES.into(), partition_key(queue))).collect();
        self.table.put_all("listing a queue", items).await?;
        listed.extend(new);
        Ok(())
    }

    /// `None` if another caller was quicker.
    async fn hide(&self, offer: Offer, now: Millis, until: Millis) -> PortResult<Option<Offer>> {
        let hide = self.table.update(
            offer_key(&offer),
            "SET hidden_until = :until, writer = :writer",
            &format!("attribute_exists(pk) AND ({VISIBLE} OR writer = :writer)"),
            [(":now", number(now)), (":until", number(until)), (":writer", text(token()))],
        );
        Ok(matches!(send_update("taking an offer", hide).await?, Updated::Applied(_))
            .then_some(offer))
    }

    async fn size(&self, listing: Item) -> PortResult<(String, u64)> {
        let pk: String = read(&listing, "sk")?;
        let queue = pk.strip_prefix(QUEUE_PREFIX).ok_or_else(|| malformed("sk"))?.to_owned();
        let count = self.table.partition(pk, sortable(0)).select(Select::Count);
        let pages = count.into_paginator().send().try_collect().await;
        let pages = pages.map_err(failed("counting offers"))?;
        Ok((queue, pages.iter().map(|page| u64::from(page.count.unsigned_abs())).sum()))
    }
}

#[async_trait]
impl Board for TableBoard {
    /// Posting an offer again shows it again, if it was hidden.
    async fn post(&self, offers: Vec<Offer>) -> PortResult<()> {
        self.register_queues(&offers).await?;
        self.table.put_all("posting offers", distinct_keys(offers)).await
    }

    async fn take(
        &self,
        queue: &str,
        most: usize,
        now: Millis,
        until: Millis,
    ) -> PortResult<Vec<Offer>> {
        let query = self.table.partition(partition_key(queue), sortable(0));
        let query =
            query.filter_expression(VISIBLE).expression_attribute_values(":now", number(now));
        let mut pages = query.into_paginator().page_size(OFFERS_IN_A_PAGE).send();
        let mut taken = Vec::new();
        while taken.len() < most
            && let Some(page) = pages.try_next().await.map_err(failed("reading offers"))?
        {
            let offers = page.items().iter().map(|item| offer(queue, item));
            let mut offers = offers.collect::<PortResult<Vec<_>>>()?.into_iter();
            while taken.len() < most && offers.len() > 0 {
                let wanted = offers.by_ref().take(most - taken.len());
                let won = concurrently(wanted.map(|offer| self.hide(offer, now, until))).await?;
                taken.extend(won.into_iter().flatten());
            }
        }
        Ok(taken)
    }

    async fn give_back(&self, offer: &Offer) -> PortResult<()> {
        let (change, values) = ("SET hidden_until = :never", [(":never", number(0))]);
        let show = self.table.update(offer_key(offer), change, "attribute_exists(pk)", values);
        send_update("giving an offer back", show).await.map(drop)
    }

    async fn remove(&self, offers: Vec<Offer>) -> PortResult<()> {
        self.table.delete_all("removing offers", distinct_keys(offers)).await
    }

    async fn sizes(&self) -> PortResult<BTreeMap<String, u64>> {
        let query = self.table.partition(ALL_QUEUES.into(), QUEUE_PREFIX.into());
        let queues = all_pages("listing the queues", query).await?;
        let sizes = concurrently(queues.into_iter().map(|listing| self.size(listing))).await?;
        Ok(sizes.into_iter().filter(|(_, size)| *size > 0).collect())
    }
}

fn partition_key(queue: &str) -> String {
    format!("{QUEUE_PREFIX}{queue}")
}

fn offer_key(Offer { queue, since, run, call }: &Offer) -> Item {
    key(partition_key(queue), format!("{}#{run}#{}", sortable(*since), sortable(*call)))
}

fn distinct_keys(offers: Vec<Offer>) -> Vec<Item> {
    BTreeSet::from_iter(offers).iter().map(offer_key).collect()
}

fn offer(queue: &str, item: &Item) -> PortResult<Offer> {
    let parse = |sk: String| {
        let mut parts = sk.split('#');
        Some(Offer {
            queue: queue.to_owned(),
            since: parts.next()?.parse().ok()?,
            run: parts.next()?.parse().ok()?,
            call: parts.next()?.parse().ok()?,
        })
    };
    parse(read(item, "sk")?).ok_or_else(|| malformed("sk"))
}
