//! `Runs`: the only type that locks, loads and appends to a run.

mod answers;
mod cache;
mod decider;
mod descent;
mod doubt;
mod group_commit;
mod journal;
mod listing;
mod loading;
mod outbox;
mod pools;
mod read;
mod removal;
mod snapshots;
mod transaction;
mod transfer;
mod tree;
mod turns;
mod waiting;
mod wake;

use std::sync::Arc;

use convoke_engine::{Namespace, Run};

pub use self::answers::{Answer, record_message};
use self::cache::Cache;
pub(crate) use self::cache::CallResult;
pub use self::decider::Decider;
pub use self::descent::{Descent, Reach};
pub use self::journal::{Commit, Journal};
use self::outbox::Sender;
pub use self::outbox::parent_notice;
use self::snapshots::Snapshots;
pub use self::transaction::Purpose;
pub use self::transfer::{Imported, Presence, another_writer};
pub use self::waiting::Watch;
pub use self::wake::GRACE;
pub(crate) use self::wake::HORIZON;
use crate::base::{Clock, Drain, Error};
use crate::config::Small;
use crate::ports::{Backend, Index, Log, Observer, Relay, Wake};
use crate::stores::{AuditedValues, Catalog, McpSessions, Offers, PushConfigs, Relatives, Threads};

/// A handle on the runs of one namespace. To it, those of any other do not exist.
#[derive(Clone)]
pub struct Runs {
    shared: Arc<Shared>,
    visibility: Visibility,
}

#[derive(Clone)]
enum Visibility {
    Namespace(Namespace),
    /// For the handlers, whose messages name a run and no namespace. It never leaves this crate.
    EveryNamespace,
}

struct Shared {
    log: Arc<dyn Log>,
    wake: Arc<dyn Wake>,
    index: Arc<dyn Index>,
    cache: Cache,
    catalog: Arc<Catalog>,
    pushes: PushConfigs,
    mcp_sessions: McpSessions,
    audited_values: AuditedValues,
    forks: Relatives,
    survivors: Relatives,
    snapshots: Snapshots,
    threads: Threads,
    relay: Option<Arc<dyn Relay>>,
    decider: Decider,
    sender: Sender,
    observer: Option<Arc<dyn Observer>>,
    clock: Clock,
    drain: Drain,
    small: Option<Small>,
}

impl Runs {
    pub(crate) fn of_every_namespace(
        backend: &Backend,
        catalog: Arc<Catalog>,
        offers: Arc<Offers>,
        decider: Decider,
        observer: Option<Arc<dyn Observer>>,
        clock: Clock,
        small: Option<Small>,
    ) -> Self {
        let shared = Shared {
            log: backend.log.clone(),
            wake: backend.wake.clone(),
            index: backend.index.clone(),
            cache: Cache::new(small),
            pushes: PushConfigs::new(backend.documents.clone()),
            mcp_sessions: McpSessions::new(backend.documents.clone()),
            audited_values: AuditedValues::new(backend.documents.clone()),
            forks: Relatives::forks(backend.documents.clone()),
            survivors: Relatives::survivors(backend.documents.clone()),
            snapshots: Snapshots::new(backend.documents.clone(), backend.log.clone()),
            relay: backend.relay.clone(),
            threads: Threads::new(backend.log.clone(), clock.clone()),
            sender: Sender::new(backend, offers),
            catalog,
            decider,
            observer,
            clock,
            drain: Drain::default(),
            small,
        };
        Self { shared: Arc::new(shared), visibility: Visibility::EveryNamespace }
    }

    pub(crate) fn within(&self, namespace: &Namespace) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
            visibility: Visibility::Namespace(namespace.clone()),
        }
    }

    /// The process's own.
    pub fn drain(&self) -> &Drain {
        &self.shared.drain
    }

    /// The memory that the inputs of this process's busy runs may take. Among other writers it is
    /// none, since this process would not learn that a run has ended.
    pub(crate) fn footprint(&self) -> usize {
        if self.has_other_writers() { 0 } else { self.shared.cache.footprint() }
    }

    fn sees(&self, run: &Run) -> bool {
        match &self.visibility {
            Visibility::Namespace(namespace) => namespace == run.namespace(),
            Visibility::EveryNamespace => true,
        }
    }

    /// Every read and every transaction goes through this check, which keeps namespaces apart.
    fn visible<'j>(&self, journal: &'j Journal) -> Result<&'j Run, Error> {
        let missing = || Error::NotFound(format!("there is no run {}", journal.run.id));
        (journal.exists() && self.sees(&journal.run)).then_some(&journal.run).ok_or_else(missing)
    }
}
