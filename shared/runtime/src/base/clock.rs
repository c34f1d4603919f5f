//! The time of day, which tests replace.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use convoke_engine::Millis;

#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Millis + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> Millis + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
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
