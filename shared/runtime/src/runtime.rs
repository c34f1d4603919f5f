//! The one object behind the handlers and the service. It holds ports and caches, and no state.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use convoke_engine::Millis;
use convoke_plan::Limits;
use tokio::sync::Notify;

use crate::Settings;
use crate::cache::Cache;
use crate::domains::Domains;
use crate::ledger::Ledger;
use crate::ports::{Backend, Evaluator, Executor};
use crate::registry::Registry;

pub struct Runtime {
    pub(crate) backend: Backend,
    pub(crate) executor: Arc<dyn Executor>,
    pub(crate) evaluator: Arc<dyn Evaluator>,
    pub(crate) settings: Settings,
    pub(crate) registry: Registry,
    pub(crate) ledger: Ledger,
    pub(crate) domains: Domains,
    pub(crate) cache: Cache,
    /// Ends long polls early when this process is the one that posts the offer.
    pub(crate) offers_posted: Notify,
    pub(crate) clock: Box<dyn Fn() -> Millis + Send + Sync>,
}

impl Runtime {
    pub fn new(
        backend: Backend,
        executor: Arc<dyn Executor>,
        evaluator: Arc<dyn Evaluator>,
        settings: Settings,
    ) -> Self {
        Self {
            registry: Registry::new(backend.documents.clone()),
            ledger: Ledger::new(backend.documents.clone()),
            domains: Domains::new(backend.documents.clone()),
            cache: Cache::default(),
            offers_posted: Notify::new(),
            clock: Box::new(system_time),
            backend,
            executor,
            evaluator,
            settings,
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.settings.limits
    }

    pub fn a2a_path(&self) -> &str {
        &self.settings.a2a_path
    }

    pub(crate) fn now(&self) -> Millis {
        (self.clock)()
    }
}

fn system_time() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

/// These locks guard caches, which a panic cannot leave wrong.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
