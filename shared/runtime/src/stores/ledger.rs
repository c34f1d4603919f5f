//! Changes to small documents that many processes write, by compare and swap. The changes that
//! wait together in one process share a read and a write.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::{Error, decode, encode};
use crate::ports::{Documents, Written};

const MOST_CONFLICTS: u32 = 50;
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// A large document waits a millisecond for more changes, for each so many of its bytes. That bounds
/// the work of rewriting it.
const BYTES_FOR_A_MILLISECOND: usize = 4 << 10;
const LARGE: usize = 64 << 10;

pub trait Revisable:
    Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + 'static
{
}
impl<D: Clone + Default + PartialEq + Serialize + DeserializeOwned + Send + 'static> Revisable
    for D
{
}

pub struct Ledger {
    documents: Arc<dyn Documents>,
    /// By key, the `Desk` of each document that is being changed.
    desks: Mutex<HashMap<String, Weak<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
struct Desk<D> {
    arrivals: AtomicU64,
    /// The lock is fair, so all who wait for it change the draft before any of them writes it.
    draft: tokio::sync::Mutex<Option<Draft<D>>>,
}

struct Draft<D> {
    version: u64,
    before: D,
    after: D,
    /// How many had arrived when the read began.
    arrivals: u64,
    /// It stays empty if the write failed, or was cut off.
    fate: Arc<OnceLock<Fate>>,
}

enum Fate {
    Written,
    Conflict,
    /// Nothing confirms the read for those who arrived after it began.
    Unchanged {
        arrivals: u64,
    },
}

impl Ledger {
    pub(crate) fn new(documents: Arc<dyn Documents>) -> Self {
        Self { documents, desks: Mutex::default() }
    }

    /// Applies `change` to the document at `key`. After a conflict, `change` runs again.
    pub async fn revise<D: Revisable, T>(
        &self,
        key: &str,
        change: impl Fn(&mut D) -> T,
    ) -> Result<T, Error> {
        let (desk, mut conflicts) = (self.desk::<D>(key), 0);
        let arrival = desk.arrivals.fetch_add(1, SeqCst);
        while conflicts < MOST_CONFLICTS {
            let (result, fate) = {
                let mut slot = desk.draft.lock().await;
                let draft = match slot.take() {
                    Some(draft) => slot.insert(draft),
                    None => slot.insert(self.read(key, desk.arrivals.load(SeqCst)).await?),
                };
                (change(&mut draft.after), draft.fate.clone())
            };
            self.write_once(key, &desk, &fate, conflicts).await?;
            match fate.get() {
                Some(Fate::Written) => return Ok(result),
                Some(Fate::Unchanged { arrivals }) if arrival < *arrivals => return Ok(result),
                Some(Fate::Unchanged { .. }) => {}
                Some(Fate::Conflict) => conflicts += 1,
                None => return Err(Error::Unavailable("a write to the ledger failed".to_owned())),
            }
        }
        Err(Error::Unavailable(
            "too many tasks want one permit, budget or MCP session at once".to_owned(),
        ))
    }

    fn desk<D: Revisable>(&self, key: &str) -> Arc<Desk<D>> {
        let mut desks = self.desks.lock();
        if let Some(desk) = desks.get(key).and_then(|it| it.upgrade()?.downcast().ok()) {
            return desk;
        }
        // Unused ones go only when the map would grow, which amortizes the scan.
        if desks.len() == desks.capacity() {
            desks.retain(|_, desk| desk.strong_count() > 0);
            let kept = desks.len();
            desks.reserve(kept);
        }
        let desk = Arc::new(Desk::default());
        desks.insert(key.to_owned(), Arc::downgrade(&desk) as _);
        desk
    }

    async fn read<D: Revisable>(&self, key: &str, arrivals: u64) -> Result<Draft<D>, Error> {
        let (version, bytes, before) = match self.documents.get(key).await? {
            Some(it) => (it.version, it.body.len(), decode("the ledger", &it.body)?),
            None => (0, 0, D::default()),
        };
        if bytes > LARGE {
            tokio::time::sleep(Duration::from_millis((bytes / BYTES_FOR_A_MILLISECOND) as u64))
                .await;
        }
        Ok(Draft { version, after: D::clone(&before), before, arrivals, fate: Arc::default() })
    }

    /// Writes the draft that has this `fate`, unless another of its writers already has.
    async fn write_once<D: Revisable>(
        &self,
        key: &str,
        desk: &Desk<D>,
        fate: &Arc<OnceLock<Fate>>,
        conflicts: u32,
    ) -> Result<(), Error> {
        let mut slot = desk.draft.lock().await;
        let Some(draft) = slot.take_if(|it| Arc::ptr_eq(&it.fate, fate)) else { return Ok(()) };
        let Draft { version, before, after, arrivals, .. } = draft;
        if after == before {
            fate.get_or_init(|| Fate::Unchanged { arrivals });
            return Ok(());
        }
        let written = self.documents.put(key, version, encode(&after)?).await?;
        fate.get_or_init(|| if written == Written::Done { Fate::Written } else { Fate::Conflict });
        // Writers in other processes would otherwise all try again at the same moment.
        if written == Written::Conflict {
            let longest = (FIRST_BACKOFF * (conflicts + 1).pow(2)).min(LONGEST_BACKOFF);
            tokio::time::sleep(longest.mul_f64(fastrand::f64())).await;
        }
        Ok(())
    }
}
