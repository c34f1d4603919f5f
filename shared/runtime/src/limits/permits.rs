//! Concurrency and rate limits, which span runs. Permits are keyed by attempt, and expire.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_engine::{Millis, TaskId};
use convoke_plan::{Policy, Rate};
use serde::{Deserialize, Serialize};

use crate::base::{Clock, Error, hash};
use crate::runs::Runs;
use crate::stores::{Amendable, BusyLedger, Change};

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

#[derive(Clone, Serialize, Deserialize)]
struct Request {
    now: Millis,
    holder: String,
    action: Action,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    /// `rate` is the most starts, and their window.
    Acquire {
        life: Millis,
        concurrency: Option<u32>,
        rate: Option<(u32, Millis)>,
    },
    Renew {
        life: Millis,
    },
    Release,
}

impl Amendable for Holders {
    type Change = Request;
}

impl Change<Holders> for Request {
    /// False if there was no room.
    type Answer = bool;

    fn apply(&self, Holders { running, started }: &mut Holders) -> bool {
        let Self { now, holder, action } = self;
        running.retain(|_, until| *until > *now);
        started.retain(|_, until| *until > *now);
        let has_room = |entries: &BTreeMap<String, Millis>, limit: Option<u32>| {
            entries.contains_key(holder) || limit.is_none_or(|limit| entries.len() < limit as usize)
        };
        match *action {
            Action::Acquire { life, concurrency, rate } => {
                if !has_room(running, concurrency) || !has_room(started, rate.map(|it| it.0)) {
                    return false;
                }
                if concurrency.is_some() {
                    let until = running.entry(holder.clone()).or_default();
                    *until = (now + life).max(*until);
                }
                if let Some((_, window)) = rate {
                    started.entry(holder.clone()).or_insert(now + window);
                }
            }
            Action::Renew { life } => {
                running.get_mut(holder).into_iter().for_each(|until| *until = now + life)
            }
            Action::Release => _ = running.remove(holder),
        }
        true
    }
}

#[derive(Clone)]
pub struct Permits {
    runs: Runs,
    ledger: Arc<BusyLedger>,
    clock: Clock,
}

impl Permits {
    pub(crate) fn new(runs: Runs, ledger: Arc<BusyLedger>, clock: Clock) -> Self {
        Self { runs, ledger, clock }
    }

    /// Whether the task may start now. Asking again for a permit that is held takes no more room.
    pub async fn acquire(&self, permit: &Permit) -> Result<bool, Error> {
        let &Permit { life, concurrency, rate, .. } = permit;
        let rate = rate.map(|it| (it.starts, it.window));
        self.ask(&permit.name, permit.holder, Action::Acquire { life, concurrency, rate }).await
    }

    /// Keeps a place that is held from lapsing.
    pub async fn renew(&self, permit: &Permit) -> Result<(), Error> {
        self.ask(&permit.name, permit.holder, Action::Renew { life: permit.life }).await?;
        self.release_if_ended(permit).await
    }

    pub async fn release(&self, name: &str, holder: TaskId) -> Result<(), Error> {
        self.ask(name, holder, Action::Release).await.map(drop)
    }

    async fn ask(&self, name: &str, holder: TaskId, action: Action) -> Result<bool, Error> {
        let request = Request { now: self.clock.now(), holder: holder.to_string(), action };
        self.ledger.change(&format!("permits/{}", hash(name.as_bytes())), request).await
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
