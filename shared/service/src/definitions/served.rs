//! Which workflows are served as agents.

use std::sync::Arc;

use convoke_engine::Millis;
use convoke_plan::{Plan, Problems};
use convoke_runtime::stores::{Catalog, Entry, Release};
use convoke_runtime::{Error, Identity, Runtime, Settings};

use super::agent::Agent;

pub struct Agents {
    caller: Arc<Identity>,
    catalog: Arc<Catalog>,
    settings: Arc<Settings>,
}

impl Agents {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            catalog: runtime.catalog(),
            settings: runtime.settings(),
        }
    }

    pub async fn agent(&self, name: &str) -> Result<Agent, Error> {
        let (plan, registered) = self.served(name).await?;
        Ok(Agent { registered, ..Agent::of(plan).map_err(Problems::from)? })
    }

    pub async fn served_names(&self) -> Result<Vec<String>, Error> {
        let release = self.catalog.current_release(&self.caller.namespace).await?;
        let names = release.workflows.keys();
        Ok(names
            .filter(|name| served_entry(&self.settings, &release, name).is_some())
            .cloned()
            .collect())
    }

    /// The latest version of a workflow, if it is served, and when that was registered.
    async fn served(&self, name: &str) -> Result<(Arc<Plan>, Millis), Error> {
        let release = self.catalog.current_release(&self.caller.namespace).await?;
        let entry = served_entry(&self.settings, &release, name).ok_or_else(|| {
            let cure = match self.settings.serves_agents {
                true => "register it with \"metadata\": {\"a2a.enabled\": true}",
                false => "CONVOKE_A2A is off",
            };
            Error::NotFound(format!("no agent \"{name}\" is served here: {cure}"))
        })?;
        Ok((self.catalog.plan(&entry.hash, &release.hash).await?, entry.updated))
    }
}

pub(super) fn served_entry<'r>(
    settings: &Settings,
    release: &'r Release,
    name: &str,
) -> Option<&'r Entry> {
    let is_listed = settings.also_served.iter().any(|listed| listed == "*" || listed == name);
    release
        .entry(name, None)
        .ok()
        .filter(|latest| settings.serves_agents && (latest.is_served || is_listed))
}
