//! Which workflows are served as agents.

use std::sync::Arc;

use convoke_engine::{Millis, Run};
use convoke_plan::{Plan, Problems};
use convoke_runtime::runs::Runs;
use convoke_runtime::stores::{Catalog, Entry, Release};
use convoke_runtime::{Error, Identity, Runtime, Settings};

use super::agent::{Agent, PROBE_AGENT};
use super::tool::Tool;

pub struct Agents {
    caller: Arc<Identity>,
    catalog: Arc<Catalog>,
    runs: Runs,
    settings: Arc<Settings>,
}

impl Agents {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            catalog: runtime.catalog(),
            runs: runtime.runs(&caller.namespace),
            settings: runtime.settings(),
        }
    }

    pub async fn agent(&self, name: &str) -> Result<Agent, Error> {
        if name == PROBE_AGENT && self.caller.actor == "self" && self.settings.serves_agents {
            return Ok(Agent::probe()?);
        }
        let (plan, registered) = self.served(name).await?;
        Ok(Agent { registered, ..Agent::of(plan).map_err(Problems::from)? })
    }

    /// A flow that opts in to AG-UI, whether or not it does to A2A.
    pub async fn over_ag_ui(&self, name: &str) -> Result<Agent, Error> {
        let release = self.catalog.current_release(&self.caller.namespace).await?;
        if let Ok(entry) = release.entry(name, None) {
            let plan = self.catalog.plan(&entry.hash, &release.hash).await?;
            if plan.is_served_over_ag_ui {
                // A front end rejoins a stream by sending its message again.
                return Ok(Agent {
                    deduplicates: true,
                    ..Agent::of(plan).map_err(Problems::from)?
                });
            }
        }
        let cure = "give the flow `ag_ui: {enabled: true}`";
        Err(Error::NotFound(format!("no flow \"{name}\" is served over AG-UI here: {cure}")))
    }

    /// The version of an agent that runs `task`, served or not, so that a delegation of this
    /// deployment still gets its answer after the agent was unregistered or its run was moved.
    pub async fn agent_of_task(&self, name: &str, task: &str) -> Result<Agent, Error> {
        let version = |run: &Run, _: &Plan| (run.start.name == name).then(|| run.start.clone());
        let found = match task.parse() {
            Ok(id) => self.runs.find(id, version).await?.flatten(),
            Err(_) => None,
        };
        let Some(start) = found else { return self.agent(name).await };
        Ok(Agent::of(self.catalog.plan_of(&start).await?).map_err(Problems::from)?)
    }

    /// The workflows that opt in to MCP, and whose names are wanted.
    pub async fn tools(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<Tool>, Error> {
        let release = self.catalog.current_release(&self.caller.namespace).await?;
        let mut tools = Vec::new();
        for name in release.workflows.keys() {
            if let Some(entry) =
                release.entry(name, None).ok().filter(|it| it.is_tool && is_wanted(name))
            {
                tools.push(Tool { plan: self.catalog.plan(&entry.hash, &release.hash).await? });
            }
        }
        Ok(tools)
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
                true => "give a flow `a2a: {enabled: true}`, or a workflow \"metadata\": {\"a2a.enabled\": true}",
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
