//! The time of day, which tests replace.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use convoke_engine::Millis;

#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Millis + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> Millis + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    /// The system's, but `ahead` of it.
    pub fn ahead(ahead: Arc<AtomicU64>) -> Self {
        Self::new(move || system_time().saturating_add(ahead.load(Relaxed)))
    }

    pub fn system() -> Self {
        Self::new(system_time)
    }

    pub fn now(&self) -> Millis {
        (self.0)()
    }
}

fn system_time() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}
