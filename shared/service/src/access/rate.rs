//! A limit on each caller's requests in a minute. Processes share it by drawing on one counter, a
//! twentieth at a time, so that few requests cost a write.

use std::num::NonZeroUsize;
use std::sync::Arc;

use convoke_engine::Millis;
use convoke_runtime::base::{Clock, hash};
use convoke_runtime::stores::Ledger;
use convoke_runtime::{Error, Identity, Runtime};
use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const MINUTE: Millis = 60_000;
const DRAWS: u32 = 20;
const REMEMBERED_CALLERS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Counter {
    minute: u64,
    drawn: u32,
}

#[derive(Default)]
struct Allowance {
    minute: u64,
    left: u32,
    /// The limit that was in force when the shared counter ran out.
    spent_at: Option<u32>,
}

pub struct RateLimits {
    ledger: Arc<Ledger>,
    clock: Clock,
    allowances: Mutex<LruCache<String, Allowance>>,
}

impl RateLimits {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        Self {
            ledger: runtime.ledger(),
            clock: runtime.clock(),
            allowances: Mutex::new(LruCache::new(REMEMBERED_CALLERS)),
        }
    }

    /// Counts one request. If that is one too many, it gives the wait until the next minute.
    pub async fn count_request(&self, who: &Identity) -> Result<Option<Millis>, Error> {
        let Some(limit) = who.rate.filter(|&limit| limit > 0) else { return Ok(None) };
        let key = format!("rate/{}/{}", who.namespace, hash(who.actor.as_bytes()));
        let (minute, wait) = (self.clock.now() / MINUTE, MINUTE - self.clock.now() % MINUTE);
        // `None` if the shared counter has to be consulted.
        let spend = |drawn: Option<u32>| {
            let mut all = self.allowances.lock();
            let own = all.get_or_insert_mut_ref(&key, Allowance::default);
            if own.minute != minute {
                *own = Allowance { minute, ..Allowance::default() };
            }
            own.left += drawn.unwrap_or(0);
            own.spent_at =
                own.spent_at.or((drawn == Some(0)).then_some(limit)).filter(|at| *at >= limit);
            let left = own.left.checked_sub(1).inspect(|left| own.left = *left);
            left.map(|_| None).or(own.spent_at.map(|_| Some(wait)))
        };
        if let Some(verdict) = spend(None) {
            return Ok(verdict);
        }
        let draw = |counter: &mut Counter| {
            if counter.minute < minute {
                *counter = Counter { minute, drawn: 0 };
            }
            let drawn = limit.div_ceil(DRAWS).min(limit.saturating_sub(counter.drawn));
            counter.drawn += drawn;
            drawn
        };
        Ok(spend(Some(self.ledger.revise(&key, draw).await?)).flatten())
    }
}
