//! The entry point. It identifies callers and opens sessions, and reads no run itself.

use std::sync::Arc;

use convoke_engine::Millis;
use convoke_runtime::base::Drain;
use convoke_runtime::limits::Memory;
use convoke_runtime::{Identity, Runtime, Settings};

use crate::a2a::Callbacks;
use crate::access::{KeyRing, RateLimits};
use crate::doctor::Doctor;
use crate::session::{Session, SessionFactory};
use crate::triggers::{Events, Schedules, TriggerCheck, Webhooks};

#[derive(Clone)]
pub struct Service {
    runtime: Runtime,
    settings: Arc<Settings>,
    keys: Arc<KeyRing>,
    rate_limits: Arc<RateLimits>,
}

impl Service {
    pub fn new(runtime: Runtime) -> Self {
        let (keys, rate_limits) = (KeyRing::new(&runtime).into(), RateLimits::new(&runtime).into());
        Self { settings: runtime.settings(), runtime, keys, rate_limits }
    }

    pub fn session(&self, caller: Identity) -> Session {
        self.sessions().open(caller)
    }

    pub fn key_ring(&self) -> &KeyRing {
        &self.keys
    }

    pub fn rate_limits(&self) -> &RateLimits {
        &self.rate_limits
    }

    pub fn callbacks(&self) -> Callbacks {
        Callbacks::new(&self.runtime)
    }

    pub fn webhooks(&self) -> Webhooks {
        Webhooks::new(&self.runtime, self.sessions())
    }

    pub fn events(&self) -> Events {
        Events::new(&self.runtime, self.sessions())
    }

    pub fn schedules(&self) -> Schedules {
        Schedules::new(&self.runtime, self.sessions())
    }

    pub fn trigger_check(&self) -> TriggerCheck {
        TriggerCheck::new(&self.runtime, self.sessions())
    }

    pub fn doctor(&self, session: &Session) -> Doctor {
        Doctor::new(&self.runtime, session.caller(), session.keys(), self.trigger_check())
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn drain(&self) -> &Drain {
        self.runtime.drain()
    }

    pub fn memory(&self) -> &Memory {
        self.runtime.memory()
    }

    pub fn now(&self) -> Millis {
        self.runtime.clock().now()
    }

    fn sessions(&self) -> SessionFactory {
        SessionFactory::new(self.runtime.clone(), self.keys.clone())
    }
}
