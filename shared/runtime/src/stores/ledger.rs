//! Changes to small documents that many processes write, by compare and swap. The changes that
//! wait together in one process share a read and a write.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::{Error, decode, encode};
use crate::ports::{Documents, Written};

const MOST_CONFLICTS: u32 = 50;
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_millis(500);
/// After a write, changes gather for a millisecond for each so many bytes beyond `SMALL`. That bounds
/// the work of rewriting a large document.
const BYTES_FOR_A_MILLISECOND: usize = 4 << 10;
const SMALL: usize = 8 << 10;

/// Equal ones must be encoded alike.
pub trait Revisable: Default + Serialize + DeserializeOwned + Send + 'static {}
impl<D: Default + Serialize + DeserializeOwned + Send + 'static> Revisable for D {}

pub struct Ledger {
    documents: Arc<dyn Documents>,
    /// By key, the `Desk` of each document that is being changed.
    desks: Mutex<HashMap<String, Weak<dyn Any + Send + Sync>>>,
}

#[derive(Default)]
struct Desk<D> {
    arrivals: AtomicU64,
    /// The lock is fair, so all who wait for it change the draft before any of them writes it.
    work: tokio::sync::Mutex<Work<D>>,
}

#[derive(Default)]
struct Work<D> {
    draft: Option<Draft<D>>,
    /// Kept here, so that if its caller goes away the next one finishes it.
    write: Option<BoxFuture<'static, ()>>,
}

struct Draft<D> {
    version: u64,
    /// As it is stored, which is smaller than a copy.
    before: Vec<u8>,
    after: D,
    /// How many callers had arrived when the read began.
    arrivals: u64,
    fate: Arc<OnceLock<Fate>>,
}

enum Fate {
    Written,
    Conflict,
    Failed(String),
    /// With no write to prove it current, the read is too old for those who came after `arrivals`.
    Unchanged {
        arrivals: u64,
    },
}

impl<D> Work<D> {
    async fn finish_write(&mut self) {
        if let Some(write) = &mut self.write {
            write.await;
            self.write = None;
        }
    }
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
            let mut work = desk.work.lock().await;
            work.finish_write().await;
            let draft = match work.draft.take() {
                Some(draft) => work.draft.insert(draft),
                None => work.draft.insert(self.read(key, desk.arrivals.load(SeqCst)).await?),
            };
            let (result, fate) = (change(&mut draft.after), draft.fate.clone());
            drop(work);

            let mut work = desk.work.lock().await;
            if let Some(draft) = work.draft.take_if(|it| Arc::ptr_eq(&it.fate, &fate)) {
                work.write =
                    Some(Box::pin(draft.write(self.documents.clone(), key.to_owned(), conflicts)));
            }
            work.finish_write().await;
            match fate.get() {
                Some(Fate::Written) => return Ok(result),
                Some(Fate::Unchanged { arrivals }) if arrival < *arrivals => return Ok(result),
                Some(Fate::Unchanged { .. }) => {}
                Some(Fate::Conflict) | None => conflicts += 1,
                Some(Fate::Failed(why)) => return Err(Error::Unavailable(why.clone())),
            }
        }
        Err(Error::Unavailable("too many writers want one document at once; try again".to_owned()))
    }

    pub(crate) async fn delete(&self, key: &str) -> Result<(), Error> {
        Ok(self.documents.delete(key).await?)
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
        let (version, after, before) = match self.documents.get(key).await? {
            Some(stored) => (stored.version, decode("the ledger", &stored.body)?, stored.body),
            None => (0, D::default(), encode(&D::default())?),
        };
        Ok(Draft { version, after, before, arrivals, fate: Arc::default() })
    }
}

impl<D: Revisable> Draft<D> {
    async fn write(self, documents: Arc<dyn Documents>, key: String, conflicts: u32) {
        let Self { version, before, after, arrivals, fate } = self;
        let put = async move {
            let body = encode(&after)?;
            if body == before {
                return Ok((Fate::Unchanged { arrivals }, Duration::ZERO));
            }
            drop((before, after));
            let rest = body.len().saturating_sub(SMALL) / BYTES_FOR_A_MILLISECOND;
            let backoff = (FIRST_BACKOFF * (conflicts + 1).pow(2)).min(LONGEST_BACKOFF);
            Ok::<_, Error>(match documents.put(&key, version, body).await? {
                Written::Done => (Fate::Written, Duration::from_millis(rest as u64)),
                // Writers in other processes would otherwise all try again at the same moment.
                Written::Conflict => (Fate::Conflict, backoff.mul_f64(fastrand::f64())),
            })
        };
        let (outcome, pause) =
            put.await.unwrap_or_else(|why| (Fate::Failed(why.to_string()), Duration::ZERO));
        fate.get_or_init(|| outcome);
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
    }
}
