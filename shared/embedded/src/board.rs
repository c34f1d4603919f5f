//! Offers to workers. The disk keeps them across a restart, and polls are answered from memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use convoke_runtime::ports::{Board, Offer, PortResult, Written};
use convoke_runtime::{CallNo, Millis, RunId};
use parking_lot::Mutex;
use rusqlite::{Connection, Row};

use crate::database::{Database, integer, number, run_id};

/// Oldest first, each with the time until which it is hidden.
type Queue = BTreeMap<(Millis, RunId, CallNo), Millis>;

pub(crate) struct LocalBoard {
    database: Database,
    queues: Mutex<BTreeMap<String, Queue>>,
}

impl LocalBoard {
    pub fn load(database: Database) -> PortResult<Self> {
        let offer = |row: &Row| {
            let (since, call) = (number(row, "since")?, number(row, "call")?);
            Ok(Offer { queue: row.get("queue")?, since, run: run_id(row.get("run")?)?, call })
        };
        let offers: Vec<_> = database.look_up("loading the offers", |sql| {
            sql.prepare("SELECT * FROM offers")?.query_map([], offer)?.collect()
        })?;
        let board = Self { database, queues: Mutex::default() };
        board.show(&offers);
        Ok(board)
    }

    fn show(&self, offers: &[Offer]) {
        let mut queues = self.queues.lock();
        for offer in offers {
            queues.entry(offer.queue.clone()).or_default().entry(sort_key(offer)).or_default();
        }
    }
}

#[async_trait]
impl Board for LocalBoard {
    async fn post(&self, offers: Vec<Offer>) -> PortResult<()> {
        if offers.is_empty() {
            return Ok(());
        }
        let offers = Arc::new(offers);
        let rows = offers.clone();
        let insert = "INSERT INTO offers VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
        let change = move |sql: &Connection| for_each(sql, insert, &rows).map(|()| Written::Done);
        self.database.write("posting offers", change).await.map(|_| self.show(&offers))
    }

    async fn take(
        &self,
        queue: &str,
        most: usize,
        now: Millis,
        until: Millis,
    ) -> PortResult<Vec<Offer>> {
        let mut queues = self.queues.lock();
        let offers = queues.get_mut(queue).into_iter().flatten();
        let visible = offers.filter(|(_, hidden_until)| **hidden_until <= now);
        let taken = visible.take(most).map(|(&(since, run, call), hidden_until)| {
            *hidden_until = until;
            Offer { queue: queue.to_owned(), since, run, call }
        });
        Ok(taken.collect())
    }

    async fn give_back(&self, offer: &Offer) -> PortResult<()> {
        if let Some(queue) = self.queues.lock().get_mut(&offer.queue) {
            queue.entry(sort_key(offer)).and_modify(|hidden_until| *hidden_until = 0);
        }
        Ok(())
    }

    async fn remove(&self, offers: Vec<Offer>) -> PortResult<()> {
        if offers.is_empty() {
            return Ok(());
        }
        let mut queues = self.queues.lock();
        for offer in &offers {
            let Some(queue) = queues.get_mut(&offer.queue) else { continue };
            queue.remove(&sort_key(offer));
            if queue.is_empty() {
                queues.remove(&offer.queue);
            }
        }
        let delete = "DELETE FROM offers WHERE queue = ? AND since = ? AND run = ? AND call = ?";
        // This also deletes the row of an offer that is posted again meanwhile, which is stale.
        let remove = move |sql: &Connection| for_each(sql, delete, &offers);
        self.database.write_later("removing offers", None, remove)
    }

    async fn sizes(&self) -> PortResult<BTreeMap<String, u64>> {
        let queues = self.queues.lock();
        Ok(queues.iter().map(|(name, queue)| (name.clone(), queue.len() as u64)).collect())
    }
}

fn sort_key(offer: &Offer) -> (Millis, RunId, CallNo) {
    (offer.since, offer.run, offer.call)
}

fn for_each(sql: &Connection, statement: &str, offers: &[Offer]) -> rusqlite::Result<()> {
    let mut statement = sql.prepare_cached(statement)?;
    offers.iter().try_for_each(|Offer { queue, since, run, call }| {
        statement.execute((queue, integer(*since), run.to_string(), integer(*call))).map(drop)
    })
}
