//! Leases in memory and outcomes on disk. One process has the directory, so a restart frees all
//! leases at once.

use std::collections::{HashMap, HashSet};
use std::future::ready;
use std::sync::Arc;

use async_trait::async_trait;
use convoke_runtime::Millis;
use convoke_runtime::ports::{Claim, Claims, PortError, PortResult, Written};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};

use crate::database::Database;
use crate::in_flight::InFlight;

/// How long after its end a lease that nobody forgot is kept.
const ABANDONED_AFTER: Millis = 24 * 60 * 60 * 1000;
const RECORDING: &str = "recording an outcome";

pub(crate) struct LocalClaims {
    database: Database,
    leases: Mutex<HashMap<String, Lease>>,
    /// Locked only while `leases` is, or alone.
    in_flight: Mutex<InFlight>,
    /// The keys that may have an outcome on the disk. Few do, since most go straight to the log.
    recorded: Mutex<HashSet<String>>,
}

struct Lease {
    token: String,
    until: Millis,
    is_retaken: bool,
    /// Cloned by each write of an outcome, so that the lease holds until that write ends.
    pin: Arc<()>,
}

impl Lease {
    fn holds_at(&self, now: Millis) -> bool {
        self.until > now || Arc::strong_count(&self.pin) > 1
    }
}

impl LocalClaims {
    pub fn load(database: Database, in_flight: InFlight) -> PortResult<Self> {
        let recorded: HashSet<String> = database.look_up("loading the claims", |sql| {
            sql.prepare("SELECT key FROM outcomes")?.query_map([], |row| row.get(0))?.collect()
        })?;
        Ok(Self {
            database,
            leases: Mutex::default(),
            in_flight: in_flight.into(),
            recorded: recorded.into(),
        })
    }

    pub fn calls_in_flight(&self) -> usize {
        self.in_flight.lock().count()
    }

    fn outcome(&self, key: &str) -> PortResult<Option<Vec<u8>>> {
        if !self.recorded.lock().contains(key) {
            return Ok(None);
        }
        self.database.look_up("reading a claim", |sql| {
            let select = "SELECT body FROM outcomes WHERE key = ?";
            sql.prepare_cached(select)?.query_row([key], |row| row.get(0)).optional()
        })
    }

    /// The change that stores an outcome, if `token` has the lease. The lease holds until that is dropped.
    fn insertion(
        &self,
        key: &str,
        token: &str,
        outcome: Vec<u8>,
    ) -> Option<impl Fn(&Connection) -> rusqlite::Result<Written> + Clone + use<>> {
        let pin = self.with_lease(key, token, |lease| lease.pin.clone())?;
        self.recorded.lock().insert(key.to_owned());
        let row = Arc::new((key.to_owned(), outcome, pin));
        Some(move |sql: &Connection| {
            let insert = "INSERT INTO outcomes VALUES (?, ?) ON CONFLICT DO NOTHING";
            sql.prepare_cached(insert)?.execute((&row.0, &row.1)).map(|_| Written::Done)
        })
    }

    fn with_lease<T>(
        &self,
        key: &str,
        token: &str,
        act: impl FnOnce(&mut Lease) -> T,
    ) -> Option<T> {
        self.leases.lock().get_mut(key).filter(|lease| lease.token == token).map(act)
    }
}

#[async_trait]
impl Claims for LocalClaims {
    async fn take(&self, key: &str, token: &str, now: Millis, until: Millis) -> PortResult<Claim> {
        // `record` cannot start while this is locked. An earlier one either still pins the lease,
        // or has ended, and then the look-up below finds its outcome.
        let mut leases = self.leases.lock();
        let held = leases.get(key).is_some_and(|lease| lease.token != token && lease.holds_at(now));
        if let Some(outcome) = self.outcome(key)? {
            return Ok(Claim::Done(outcome));
        }
        if held {
            return Ok(Claim::Held);
        }
        // Abandoned leases are evicted only when the map would grow, which amortizes the scan.
        if leases.len() == leases.capacity() {
            leases.retain(|_, lease| lease.holds_at(now.saturating_sub(ABANDONED_AFTER)));
            let kept = leases.len();
            leases.reserve(kept);
        }
        let (earlier, mut in_flight) = (leases.remove(key), self.in_flight.lock());
        let is_own = earlier.as_ref().is_some_and(|it| it.token == token && !it.is_retaken);
        let is_retaken = in_flight.has(key) && !is_own;
        if until > 0 {
            in_flight.add(key);
        }
        let pin = earlier.map(|lease| lease.pin).unwrap_or_default();
        leases.insert(key.to_owned(), Lease { token: token.to_owned(), until, is_retaken, pin });
        Ok(if is_retaken { Claim::Retaken } else { Claim::Taken })
    }

    async fn renew(&self, key: &str, token: &str, until: Millis) -> PortResult<Written> {
        let renewed = self.with_lease(key, token, |lease| lease.until = until);
        Ok(renewed.map_or(Written::Conflict, |()| Written::Done))
    }

    async fn give_back(&self, key: &str, token: &str) -> PortResult<Written> {
        let freed = self.with_lease(key, token, |lease| {
            lease.until = 0;
            self.in_flight.lock().remove(&[key]);
        });
        Ok(freed.map_or(Written::Conflict, |()| Written::Done))
    }

    async fn sync(&self) -> PortResult<()> {
        let file = self.in_flight.lock().file();
        let synced = tokio::task::spawn_blocking(move || file?.sync_data()).await;
        synced
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|cause| PortError::new("noting a call", cause))
    }

    async fn record(&self, key: &str, token: &str, outcome: Vec<u8>) -> PortResult<Written> {
        let Some(insert) = self.insertion(key, token, outcome) else {
            return Ok(Written::Conflict);
        };
        // The call is paid for, so a full disk must not cost its outcome.
        self.database.until_there_is_room(|_| self.database.write(RECORDING, insert.clone())).await
    }

    async fn record_ahead(&self, key: &str, token: &str, outcome: Vec<u8>) -> PortResult<Written> {
        let Some(insert) = self.insertion(key, token, outcome) else {
            return Ok(Written::Conflict);
        };
        let queue = |_| ready(self.database.write_ahead(RECORDING, insert.clone()));
        self.database.until_there_is_room(queue).await.map(|()| Written::Done)
    }

    fn forget(&self, mut keys: Vec<String>) {
        let (mut leases, mut recorded) = (self.leases.lock(), self.recorded.lock());
        self.in_flight.lock().remove(&keys);
        keys.retain(|key| {
            leases.remove(key);
            recorded.remove(key)
        });
        if keys.is_empty() {
            return;
        }
        let queued = self.database.write_later("forgetting claims", None, move |sql| {
            let mut delete = sql.prepare_cached("DELETE FROM outcomes WHERE key = ?")?;
            keys.iter().try_for_each(|key| delete.execute([key]).map(drop))
        });
        if let Err(error) = queued {
            tracing::warn!(%error, "some outcomes stay on the disk");
        }
    }
}
