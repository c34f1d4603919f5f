//! A limit on each caller's requests in a minute. Processes share it by drawing on one counter.
//! Each draws no more than it has already used, so that however many there are, under half of what is
//! drawn lies idle.

use std::num::NonZeroUsize;
use std::sync::Arc;

use convoke_engine::Millis;
use convoke_runtime::base::{Clock, hash};
use convoke_runtime::stores::{Amendable, BusyLedger, Change};
use convoke_runtime::{Error, Identity, Runtime};
use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const MINUTE: Millis = 60_000;
/// One draw is at most this part of the limit.
const LARGEST_PART: u32 = 20;
const REMEMBERED_CALLERS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Counter {
    minute: u64,
    drawn: u32,
}

#[derive(Clone, Serialize, Deserialize)]
struct Draw {
    minute: u64,
    wanted: u32,
    limit: u32,
}

impl Amendable for Counter {
    type Change = Draw;
}

impl Change<Counter> for Draw {
    type Answer = u32;

    fn apply(&self, counter: &mut Counter) -> u32 {
        if counter.minute < self.minute {
            *counter = Counter { minute: self.minute, drawn: 0 };
        }
        let drawn = self.wanted.min(self.limit.saturating_sub(counter.drawn));
        counter.drawn += drawn;
        drawn
    }
}

#[derive(Default)]
struct Allowance {
    minute: u64,
    used: u32,
    left: u32,
    /// The limit that was in force when the shared counter ran out.
    spent_at: Option<u32>,
}

pub struct RateLimits {
    ledger: Arc<BusyLedger>,
    clock: Clock,
    allowances: Mutex<LruCache<String, Allowance>>,
}

impl RateLimits {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        Self {
            ledger: runtime.busy_ledger(),
            clock: runtime.clock(),
            allowances: Mutex::new(LruCache::new(REMEMBERED_CALLERS)),
        }
    }

    /// Counts one request. If that is one too many, it gives the wait until the next minute.
    pub async fn count_request(&self, who: &Identity) -> Result<Option<Millis>, Error> {
        let Some(limit) = who.rate.filter(|&limit| limit > 0) else { return Ok(None) };
        let key = format!("rate/{}/{}", who.namespace, hash(who.actor.as_bytes()));
        let (minute, wait) = (self.clock.now() / MINUTE, MINUTE - self.clock.now() % MINUTE);
        // The error is how many to draw from the shared counter.
        let spend = |drawn: Option<u32>| {
            let mut all = self.allowances.lock();
            let own = all.get_or_insert_mut_ref(&key, Allowance::default);
            if own.minute != minute {
                *own = Allowance { minute, ..Allowance::default() };
            }
            own.left += drawn.unwrap_or(0);
            own.spent_at =
                own.spent_at.or((drawn == Some(0)).then_some(limit)).filter(|at| *at >= limit);
            if own.left > 0 {
                (own.left, own.used) = (own.left - 1, own.used + 1);
                return Ok(None);
            }
            let wanted = own.used.clamp(1, limit.div_ceil(LARGEST_PART));
            own.spent_at.map(|_| Some(wait)).ok_or(wanted)
        };
        let wanted = match spend(None) {
            Ok(verdict) => return Ok(verdict),
            Err(wanted) => wanted,
        };
        let drawn = self.ledger.change(&key, Draw { minute, wanted, limit }).await?;
        Ok(spend(Some(drawn)).unwrap_or(None))
    }
}
