//! Checks that a deployment works, by reading its state and by starting small probe runs.

mod concurrency;
mod finding;
mod probes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use convoke_engine::Millis;
use convoke_runtime::base::Clock;
use convoke_runtime::ports::{Backlog, Queues};
use convoke_runtime::{Error, Identity, LastSweep, Runtime};
use futures_util::future::join;

pub use self::finding::{Finding, Health};
use self::probes::Probes;
use crate::access::Keys;
use crate::triggers::TriggerCheck;

/// The sweeper runs once a minute, so a longer silence than this is a fault.
const LONGEST_SILENCE: Millis = 180_000;
const LONG_BACKLOG: u64 = 10_000;

pub struct Doctor {
    caller: Arc<Identity>,
    last_sweep: LastSweep,
    queues: Arc<dyn Queues>,
    clock: Clock,
    config_fault: Option<String>,
    keys: Keys,
    triggers: TriggerCheck,
    probes: Probes,
}

impl Doctor {
    pub(crate) fn new(
        runtime: &Runtime,
        caller: &Arc<Identity>,
        keys: Keys,
        triggers: TriggerCheck,
    ) -> Self {
        Self {
            caller: Arc::clone(caller),
            last_sweep: runtime.last_sweep(),
            queues: runtime.queues(),
            clock: runtime.clock(),
            config_fault: runtime.settings().config_fault.clone(),
            keys,
            triggers,
            probes: Probes::new(runtime, caller),
        }
    }

    /// With `calls_models`, it makes one small paid call to each model that is in use.
    pub async fn examine(
        &self,
        calls_models: bool,
        patience: Duration,
    ) -> Result<Vec<Finding>, Error> {
        self.needs_operator()?;
        let mut findings = vec![self.examine_keys().await?, self.examine_sweeper().await?];
        let backlogs = self.queues.backlogs().await?;
        findings.extend(backlogs.iter().map(examine_queue));
        findings.extend(self.queues.concurrency().await.transpose().map(concurrency::examine));
        findings.extend(self.config_fault.iter().map(|why| {
            Finding::new("config", Health::Failed, format!("the last valid one is in use: {why}"))
        }));
        findings.extend(self.triggers.faults().await?.into_iter().map(
            |(table, fault)| match fault {
                Some(why) => Finding::new(table, Health::Failed, why),
                None if backlogs.is_empty() && table.starts_with("[events.") => {
                    Finding::new(table, Health::Warning, "only a stack on AWS receives events")
                }
                None => Finding::new(table, Health::Ok, "what it names is there"),
            },
        ));
        let models = async {
            if calls_models { self.probes.probe_models(patience).await } else { Ok(Vec::new()) }
        };
        let (runs, models) = join(self.probes.probe_runs(patience), models).await;
        findings.extend(runs.into_iter().chain(models?));
        Ok(findings)
    }

    /// Has the dead letters delivered again. Gives about how many each queue had.
    pub async fn redrive(&self) -> Result<BTreeMap<&'static str, u64>, Error> {
        self.needs_operator()?;
        Ok(self.queues.redrive().await?.iter().map(|it| (it.queue, it.dead)).collect())
    }

    fn needs_operator(&self) -> Result<(), Error> {
        let why = "this spans all namespaces, so it needs the deployment's own key";
        self.caller.is_operator.then_some(()).ok_or_else(|| Error::Forbidden(why.to_owned()))
    }

    async fn examine_keys(&self) -> Result<Finding, Error> {
        let detail = match self.caller.is_keyless {
            true => "none is needed, and only this machine is answered".to_owned(),
            false => {
                format!("a key is needed; named keys: {}", self.keys.list().await?.len())
            }
        };
        Ok(Finding::new("keys", Health::Ok, detail))
    }

    async fn examine_sweeper(&self) -> Result<Finding, Error> {
        let cure = "long waits and schedules depend on it, so see its log";
        let (health, detail) =
            match self.last_sweep.time().await?.map(|at| self.clock.now().saturating_sub(at)) {
                None => (
                    Health::Failed,
                    format!("it has never swept: give a new stack a minute; {cure}"),
                ),
                Some(age) if age > LONGEST_SILENCE => {
                    (Health::Failed, format!("it last swept {} minutes ago: {cure}", age / 60_000))
                }
                Some(age) => (Health::Ok, format!("swept {} s ago", age / 1000)),
            };
        Ok(Finding::new("sweeper", health, detail))
    }
}

fn examine_queue(&Backlog { queue, waiting, in_flight, dead }: &Backlog) -> Finding {
    let (health, cure) = match (dead, waiting) {
        (1.., _) => (Health::Failed, ": mend what the log names, then run `convoke redrive`"),
        (0, LONG_BACKLOG..) => (Health::Warning, ": raise MaxConcurrency if this lasts"),
        (0, _) => (Health::Ok, ""),
    };
    let counts = format!("{waiting} waiting, {in_flight} in flight, {dead} dead{cure}");
    Finding::new(format!("queue {queue}"), health, counts)
}
