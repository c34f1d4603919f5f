//! Concurrency and rate limits, which span runs. Permits are keyed by attempt, and expire.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_engine::{Millis, TaskId};
use convoke_plan::{Policy, Rate};
use serde::{Deserialize, Serialize};

use crate::base::{Clock, Error, hash};
use crate::runs::Runs;
use crate::stores::Ledger;

/// What a task asks of the ledger.
#[derive(Clone, Debug)]
pub struct Permit {
    /// The TaskDef's name, with its namespace.
    pub name: String,
    pub holder: TaskId,
    pub concurrency: Option<u32>,
    pub rate: Option<Rate>,
    /// How long the place is kept if it is neither renewed nor released.
    pub life: Millis,
}

impl Permit {
    /// `None` if the task has no limits.
    pub fn of(name: &str, holder: TaskId, policy: &Policy, life: Millis) -> Option<Self> {
        let (concurrency, rate) = (policy.concurrency, policy.rate);
        policy.is_limited().then(|| Self { name: name.to_owned(), holder, concurrency, rate, life })
    }
}

/// For each holder, when its entry lapses.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Holders {
    running: BTreeMap<String, Millis>,
    /// Each start counts against the rate limit for one window's length, so the window slides.
    started: BTreeMap<String, Millis>,
}

#[derive(Clone)]
pub struct Permits {
    runs: Runs,
    ledger: Arc<Ledger>,
    clock: Clock,
}

impl Permits {
    pub(crate) fn new(runs: Runs, ledger: Arc<Ledger>, clock: Clock) -> Self {
        Self { runs, ledger, clock }
    }

    /// Whether the task may start now. Asking again for a permit that is held takes no more room.
    pub async fn acquire(&self, permit: &Permit) -> Result<bool, Error> {
        let now = self.clock.now();
        let holder = permit.holder.to_string();
        let has_room = |entries: &BTreeMap<String, Millis>, limit: Option<u32>| {
            entries.contains_key(&holder)
                || limit.is_none_or(|limit| entries.len() < limit as usize)
        };
        self.change(&permit.name, now, |holders| {
            let is_granted = has_room(&holders.running, permit.concurrency)
                && has_room(&holders.started, permit.rate.map(|rate| rate.starts));
            if is_granted && permit.concurrency.is_some() {
                let until = holders.running.entry(holder.clone()).or_default();
                *until = (now + permit.life).max(*until);
            }
            if let Some(rate) = permit.rate.filter(|_| is_granted) {
                holders.started.entry(holder.clone()).or_insert(now + rate.window);
            }
            is_granted
        })
        .await
    }

    /// Keeps a place that is held from lapsing.
    pub async fn renew(&self, permit: &Permit) -> Result<(), Error> {
        let now = self.clock.now();
        self.change(&permit.name, now, |holders| {
            let held = holders.running.get_mut(&permit.holder.to_string());
            held.into_iter().for_each(|until| *until = now + permit.life);
        })
        .await?;
        self.release_if_ended(permit).await
    }

    pub async fn release(&self, name: &str, holder: TaskId) -> Result<(), Error> {
        self.change(name, self.clock.now(), |holders| holders.running.remove(&holder.to_string()))
            .await
            .map(drop)
    }

    async fn change<T>(
        &self,
        name: &str,
        now: Millis,
        change: impl Fn(&mut Holders) -> T,
    ) -> Result<T, Error> {
        let among_live = |holders: &mut Holders| {
            holders.running.retain(|_, until| *until > now);
            holders.started.retain(|_, until| *until > now);
            change(holders)
        };
        self.ledger.revise(&format!("permits/{}", hash(name.as_bytes())), among_live).await
    }

    /// Call this after taking or renewing a permit: the task may have ended, and released the
    /// permit, just before.
    pub(crate) async fn release_if_ended(&self, permit: &Permit) -> Result<(), Error> {
        let TaskId { run, task } = permit.holder;
        if self.runs.try_glance(run, |run, _| run.tasks[task].is_open()).await? == Some(true) {
            return Ok(());
        }
        self.release(&permit.name, permit.holder).await
    }
}
