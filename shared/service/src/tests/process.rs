//! One process: its caches, its handlers, and the operator's session.

use std::sync::Arc;

use convoke_runtime::base::Clock;
use convoke_runtime::{Identity, Millis, Parts, Runtime, Settings, Worker};

use super::memory::Memory;
use crate::{Service, Session};

pub struct Process {
    pub runtime: Runtime,
    pub worker: Worker,
    pub session: Session,
}

impl Process {
    pub fn boot(memory: &Arc<Memory>, settings: &Settings, most_skew: Millis) -> Arc<Self> {
        let mut state = memory.state();
        let (clock, skew) = (state.clock, state.rng.u64(..=2 * most_skew));
        let clock = Clock::new(move || clock.now() + skew - most_skew);
        let parts = Parts::new(memory.backend(), memory.clone(), memory.clone(), settings.clone());
        let runtime = Runtime::new(Parts { clock, ..parts });
        let session = Service::new(runtime.clone()).session(Identity::operator(true));
        Arc::new(Self { worker: runtime.worker(), runtime, session })
    }
}
