//! Wires the types of this crate to one back end. It does no work of its own.

use std::sync::Arc;

use crate::base::{Clock, Drain, Identity};
use crate::config::Settings;
use crate::feed::Feeds;
use crate::launch::Launcher;
use crate::limits::{Budgets, Memory, Permits, Shares};
use crate::orchestrator::Orchestrator;
use crate::ports::{Backend, Claims, Documents, Evaluator, Executor, Observer, Queues};
use crate::runs::{Decider, Runs};
use crate::stores::{
    AuditedValues, BusyLedger, Catalog, Ledger, LiveTexts, McpSessions, Offers, PushConfigs,
    SecretStore,
};
use crate::sweeper::{LastSweep, Relisting, Retention, Sweeper};
use crate::worker::{
    ClaimedCalls, LocalCalls, McpCalls, Notifier, Outside, Performer, Presence, Pusher, Reporter,
    Room, Rounds, Sender, Worker,
};
use convoke_engine::Namespace;

/// What a runtime is made from.
pub struct Parts {
    pub backend: Backend,
    pub executor: Arc<dyn Executor>,
    pub evaluator: Arc<dyn Evaluator>,
    pub settings: Settings,
    pub observer: Option<Arc<dyn Observer>>,
    pub clock: Clock,
}

impl Parts {
    /// With no observer, and the system's clock.
    pub fn new(
        backend: Backend,
        executor: Arc<dyn Executor>,
        evaluator: Arc<dyn Evaluator>,
        settings: Settings,
    ) -> Self {
        Self { backend, executor, evaluator, settings, observer: None, clock: Clock::system() }
    }
}

/// One process's caches. Any number of runtimes can share a back end.
#[derive(Clone)]
pub struct Runtime(Arc<Wiring>);

struct Wiring {
    backend: Backend,
    executor: Arc<dyn Executor>,
    observer: Option<Arc<dyn Observer>>,
    settings: Arc<Settings>,
    clock: Clock,
    ledger: Arc<Ledger>,
    busy_ledger: Arc<BusyLedger>,
    catalog: Arc<Catalog>,
    offers: Arc<Offers>,
    texts: Arc<LiveTexts>,
    decider: Decider,
    last_sweep: LastSweep,
    shares: Shares,
    memory: Memory,
    /// Only the three handlers get this.
    all_runs: Runs,
}

impl Runtime {
    pub fn new(Parts { backend, executor, evaluator, settings, observer, clock }: Parts) -> Self {
        let (settings, documents) = (Arc::new(settings), || backend.documents.clone());
        let ledger = Arc::new(Ledger::new(documents()));
        let catalog = Arc::new(Catalog::new(documents(), clock.clone()));
        let offers = Arc::new(Offers::new(backend.board.clone(), documents(), clock.clone()));
        let decider = Decider::new(settings.clone(), evaluator);
        let last_sweep = LastSweep::new(ledger.clone());
        let all_runs = Runs::of_every_namespace(
            &backend,
            catalog.clone(),
            offers.clone(),
            decider.clone(),
            observer.clone(),
            clock.clone(),
            settings.small,
        );
        Self(Arc::new(Wiring {
            shares: Shares::new(settings.most_calls),
            memory: Memory::new(settings.most_memory, all_runs.clone()),
            texts: Arc::new(LiveTexts::new(backend.relay.clone())),
            busy_ledger: Arc::new(BusyLedger::new(ledger.clone(), backend.amendments.clone())),
            backend,
            executor,
            observer,
            settings,
            clock,
            ledger,
            catalog,
            offers,
            decider,
            last_sweep,
            all_runs,
        }))
    }

    pub fn orchestrator(&self) -> Orchestrator {
        Orchestrator::new(self.0.all_runs.clone())
    }

    pub fn worker(&self) -> Worker {
        let runs = || self.0.all_runs.clone();
        let permits = Permits::new(runs(), self.busy_ledger(), self.clock());
        let outside = Outside::new(
            self.0.executor.clone(),
            self.secrets(),
            self.0.texts.clone(),
            self.settings(),
        );
        let performer = Arc::new(self.performer(permits.clone(), outside.clone()));
        let mcp = Arc::new(McpCalls::new(McpSessions::new(self.documents()), outside.clone()));
        let room = Room::new(
            self.budgets(),
            permits.clone(),
            self.shares(),
            self.settings(),
            self.clock(),
        );
        let rounds = Arc::new(Rounds::new(
            permits,
            self.queues(),
            performer.clone(),
            self.settings(),
            self.clock(),
        ));
        let sender = Sender::new(
            runs(),
            room,
            rounds.clone(),
            self.claims(),
            outside,
            mcp.clone(),
            self.clock(),
        );
        let claimed = Arc::new(ClaimedCalls::new(
            sender,
            self.budgets(),
            rounds.clone(),
            self.claims(),
            self.clock(),
        ));
        let reporter = Reporter::new(runs(), self.queues(), claimed.clone());
        Worker::new(runs(), self.budgets(), performer, claimed, mcp, rounds, reporter)
    }

    fn performer(&self, permits: Permits, outside: Outside) -> Performer {
        let (runs, runtime) = (|| self.0.all_runs.clone(), self.clone());
        let launcher_for = move |namespace: &Namespace| {
            runtime.launcher(&Arc::new(Identity::new("self", namespace.clone())))
        };
        let local =
            LocalCalls::new(runs(), self.catalog(), self.settings(), Box::new(launcher_for));
        let pusher = Pusher::new(runs(), self.pushes(), outside.clone());
        let notifier =
            Notifier::new(self.secrets(), outside.clone(), self.settings(), self.clock());
        let presence = Presence::new(runs(), self.offers(), self.clock());
        Performer::new(permits, outside, self.settings(), local, pusher, notifier, presence)
    }

    pub fn sweeper(&self) -> Sweeper {
        let Wiring { backend, all_runs, .. } = &*self.0;
        let retention = Retention::new(
            all_runs.clone(),
            self.budgets(),
            self.ledger(),
            backend.index.clone(),
            self.settings(),
            self.clock(),
        );
        Sweeper::new(
            self.last_sweep(),
            self.queues(),
            backend.wake.clone(),
            self.clock(),
            retention,
            Relisting::new(all_runs.clone(), self.ledger(), backend.index.clone(), self.clock()),
        )
    }

    pub fn runs(&self, namespace: &Namespace) -> Runs {
        self.0.all_runs.within(namespace)
    }

    pub fn feeds(&self, namespace: &Namespace) -> Feeds {
        Feeds::new(self.runs(namespace), self.0.texts.clone())
    }

    pub fn launcher(&self, caller: &Arc<Identity>) -> Launcher {
        let runs = self.runs(&caller.namespace);
        Launcher::new(
            caller.clone(),
            runs,
            self.catalog(),
            self.budgets(),
            self.documents(),
            self.settings(),
            self.observer(),
        )
    }

    pub fn permits(&self, namespace: &Namespace) -> Permits {
        Permits::new(self.runs(namespace), self.busy_ledger(), self.clock())
    }

    pub fn budgets(&self) -> Budgets {
        Budgets::new(self.busy_ledger(), self.0.executor.clone(), self.settings(), self.clock())
    }

    pub fn shares(&self) -> Shares {
        self.0.shares.clone()
    }

    pub fn memory(&self) -> &Memory {
        &self.0.memory
    }

    pub fn secrets(&self) -> SecretStore {
        SecretStore::new(self.0.backend.secrets.clone())
    }

    pub fn pushes(&self) -> PushConfigs {
        PushConfigs::new(self.documents())
    }

    /// Whether a script answers in place of every model.
    pub fn is_scripted(&self) -> bool {
        self.0.executor.is_scripted()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.clone()
    }

    pub fn drain(&self) -> &Drain {
        self.0.all_runs.drain()
    }

    pub fn ledger(&self) -> Arc<Ledger> {
        self.0.ledger.clone()
    }

    pub fn busy_ledger(&self) -> Arc<BusyLedger> {
        self.0.busy_ledger.clone()
    }

    pub fn audited_values(&self) -> AuditedValues {
        AuditedValues::new(self.documents())
    }

    pub fn offers(&self) -> Arc<Offers> {
        self.0.offers.clone()
    }

    pub fn decider(&self) -> Decider {
        self.0.decider.clone()
    }

    pub fn last_sweep(&self) -> LastSweep {
        self.0.last_sweep.clone()
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.0.settings.clone()
    }

    pub fn clock(&self) -> Clock {
        self.0.clock.clone()
    }

    pub fn observer(&self) -> Option<Arc<dyn Observer>> {
        self.0.observer.clone()
    }

    pub fn documents(&self) -> Arc<dyn Documents> {
        self.0.backend.documents.clone()
    }

    pub fn claims(&self) -> Arc<dyn Claims> {
        self.0.backend.claims.clone()
    }

    pub fn queues(&self) -> Arc<dyn Queues> {
        self.0.backend.queues.clone()
    }
}
