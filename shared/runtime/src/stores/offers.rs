//! The tasks that wait for workers to poll for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoke_engine::Namespace;
use convoke_engine::{CallNo, Millis, Run, RunId, TaskId};
use convoke_plan::TaskKind;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::domains::{Domains, Route};
use super::takers::Takers;
use crate::base::{Clock, Error};
use crate::ports::{Board, Documents, Offer};

pub struct Offers {
    board: Arc<dyn Board>,
    domains: Domains,
    takers: Takers,
    posted: Notify,
    clock: Clock,
}

impl Offers {
    pub(crate) fn new(board: Arc<dyn Board>, documents: Arc<dyn Documents>, clock: Clock) -> Self {
        let (domains, takers) = (Domains::new(documents.clone()), Takers::new(documents));
        Self { board, domains, takers, posted: Notify::new(), clock }
    }

    pub(crate) async fn post(
        &self,
        run: RunId,
        routed: Vec<(Route, Millis, CallNo)>,
    ) -> Result<(), Error> {
        let mut offers = Vec::with_capacity(routed.len());
        for (route, since, call) in routed {
            offers.push(Offer {
                queue: self.domains.choose(&route, self.clock.now()).await?,
                since,
                run,
                call,
            });
        }
        self.board.post(offers).await?;
        self.posted.notify_waiters();
        Ok(())
    }

    /// Resolves when this process next posts an offer, so that a long poll can end early.
    pub fn posted(&self) -> Notified<'_> {
        self.posted.notified()
    }

    /// Marks the queue of a domain as having a worker.
    pub async fn note_poll(&self, queue: &str) -> Result<(), Error> {
        self.domains.note_poll(queue, self.clock.now()).await
    }

    pub async fn note_taken(
        &self,
        queue: &str,
        task: TaskId,
        is_tool_call: bool,
    ) -> Result<(), Error> {
        self.takers.note(queue, task, is_tool_call, self.clock.now()).await
    }

    /// A run may have had domains of its own, whose notes would stay for ever.
    pub(crate) async fn forget_domains(&self, run: &Run) -> Result<(), Error> {
        if run.start.task_to_domain.is_empty() {
            return Ok(());
        }
        let offered = run.tasks.loaded().filter(|(_, task)| task.kind() == TaskKind::Simple);
        for queue in BTreeSet::from_iter(offered.flat_map(|(it, _)| Route::of(run, it).queues())) {
            self.takers.forget(&queue, run.id).await?;
            self.domains.forget_if_idle(&queue, self.clock.now()).await?;
        }
        Ok(())
    }

    pub(crate) async fn last_taken(&self, queue: &str) -> Result<Option<TaskId>, Error> {
        self.takers.last(queue).await
    }

    /// Up to `most` of the oldest offers, which other polls then do not see for `hidden_for`.
    pub async fn take(
        &self,
        queue: &str,
        most: usize,
        hidden_for: Millis,
    ) -> Result<Vec<Offer>, Error> {
        let now = self.clock.now();
        Ok(self.board.take(queue, most, now, now + hidden_for).await?)
    }

    pub async fn give_back(&self, offer: &Offer) -> Result<(), Error> {
        Ok(self.board.give_back(offer).await?)
    }

    pub async fn remove(&self, offers: Vec<Offer>) -> Result<(), Error> {
        Ok(self.board.remove(offers).await?)
    }

    /// How many wait in each of the namespace's queues, which is named `NAME` or `DOMAIN:NAME`.
    pub async fn sizes(&self, namespace: &Namespace) -> Result<BTreeMap<String, u64>, Error> {
        let (prefix, all) = (namespace.qualify(""), self.board.sizes().await?.into_iter());
        Ok(all
            .filter_map(|(queue, size)| Some((queue.strip_prefix(&prefix)?.to_owned(), size)))
            .collect())
    }
}
