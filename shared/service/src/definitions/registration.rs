//! Registering and reading definitions and TaskDefs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use convoke_engine::Millis;
use convoke_plan::{
    Limits, Plan, Problem, Problems, TaskDefs, check_task_def, task_def_with_defaults,
    workflow_with_defaults,
};
use convoke_runtime::base::{Clock, encode};
use convoke_runtime::stores::{Catalog, Entry, Release};
use convoke_runtime::{Error, Identity, Runtime, Settings};
use serde_json::Value;

use super::agent::Agent;
use super::served::served_entry;
use super::tool::Tool;

/// A definition that passed its checks.
#[derive(Clone, Debug)]
pub struct Checked {
    pub name: String,
    pub version: u32,
    pub is_flow: bool,
    /// Whether it opts in to A2A. After `register`, whether it is in fact served.
    pub is_served: bool,
    /// Whether it opts in to MCP.
    pub is_tool: bool,
    pub has_undo: bool,
    pub has_stream: bool,
    /// The workflows that it names as its children or tools.
    pub children: Vec<String>,
    pub warnings: Vec<Problem>,
}

impl Checked {
    /// Adds or replaces a version.
    pub(super) fn add_to(&self, release: &mut Release, hash: &str, now: Millis) {
        let versions = release.workflows.entry(self.name.clone()).or_default();
        // A flow has no versions, so remove any that an earlier workflow of this name left: a
        // higher one would hide the flow.
        versions.retain(|version, _| !self.is_flow || *version == self.version);
        let old = versions.get(&self.version);
        if old.is_none_or(|old| old.hash != hash) {
            let (created, is_served) = (old.map_or(now, |old| old.created), self.is_served);
            versions.insert(
                self.version,
                Entry {
                    hash: hash.to_owned(),
                    created,
                    updated: now,
                    is_served,
                    is_tool: self.is_tool,
                    has_undo: self.has_undo,
                    has_stream: self.has_stream,
                },
            );
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Version {
    pub version: u32,
    pub created: Millis,
}

/// Checks a definition with no server.
pub fn check_definition(
    written: &Value,
    task_defs: &Arc<TaskDefs>,
    limits: &Limits,
) -> Result<Checked, Problems> {
    let (plan, warnings) = Plan::check(written, task_defs, limits)?;
    Tool::check(&plan)?;
    let plan = Agent::of(plan.into())?.plan;
    let Plan { version, is_flow, is_served, .. } = *plan;
    let children = plan
        .named_children()
        .map(|(name, _)| name.to_owned())
        .chain(plan.spawnable().cloned())
        .collect();
    Ok(Checked {
        name: plan.name.clone(),
        version,
        is_flow,
        is_served,
        is_tool: plan.is_served_over_mcp,
        has_undo: plan.has_undo(),
        has_stream: plan.has_stream(),
        children,
        warnings,
    })
}

/// Checks each of `written`. With several, a problem's place begins with the index.
pub(super) fn check_all<T>(
    written: &[Value],
    check: impl Fn(&Value) -> Result<T, Problems>,
) -> Result<Vec<T>, Problems> {
    let (mut passed, mut problems) = (Vec::new(), Vec::new());
    for (index, item) in written.iter().enumerate() {
        match check(item) {
            Ok(checked) => passed.push(checked),
            Err(found) if written.len() == 1 => return Err(found),
            Err(found) => problems.extend(found.under(&format!("[{index}]")).0),
        }
    }
    if problems.is_empty() { Ok(passed) } else { Err(Problems(problems)) }
}

pub struct Definitions {
    caller: Arc<Identity>,
    catalog: Arc<Catalog>,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Definitions {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            catalog: runtime.catalog(),
            settings: runtime.settings(),
            clock: runtime.clock(),
        }
    }

    /// Checks definitions against the registered TaskDefs, and stores nothing.
    pub async fn validate(&self, definitions: &[Value]) -> Result<Vec<Checked>, Error> {
        self.check_together(definitions, &self.current().await?.task_defs)
    }

    pub(super) fn check_together(
        &self,
        definitions: &[Value],
        task_defs: &Arc<TaskDefs>,
    ) -> Result<Vec<Checked>, Error> {
        let checked = check_all(definitions, |written| {
            check_definition(written, task_defs, &self.settings.limits)
        })?;
        let mut seen = HashMap::new();
        for (index, Checked { name, version, .. }) in checked.iter().enumerate() {
            if let Some(other) = seen
                .insert((name, version), index)
                .filter(|&o| definitions[o] != definitions[index])
            {
                let message =
                    format!("\"{name}\" version {version} is also [{other}]: keep one of them");
                return Err(Problems::from(Problem::new(format!("[{index}]"), message)).into());
            }
        }
        Ok(checked)
    }

    /// Registers all of the definitions or none. Without `overwrite`, a version that exists is a conflict.
    pub async fn register(
        &self,
        definitions: &[Value],
        overwrite: bool,
    ) -> Result<Vec<Checked>, Error> {
        let mut checked = self.validate(definitions).await?;
        let (hashes, now) = (self.store_all(definitions).await?, self.clock.now());
        let add_all = |release: &mut Release| {
            for (each @ Checked { name, version, .. }, hash) in checked.iter().zip(&hashes) {
                if !overwrite && release.entry(name, Some(*version)).is_ok() {
                    let cure = "raise its version, or overwrite it";
                    return Err(Error::Conflict(format!(
                        "\"{name}\" version {version} is already registered: {cure}"
                    )));
                }
                each.add_to(release, hash, now);
            }
            Ok(())
        };
        self.catalog.amend(&self.caller, add_all).await?;
        let release = self.current().await?;
        for each in &mut checked {
            each.is_served = served_entry(&self.settings, &release, &each.name).is_some();
        }
        Ok(checked)
    }

    pub(super) async fn store_all(&self, definitions: &[Value]) -> Result<Vec<String>, Error> {
        let mut hashes = Vec::new();
        for written in definitions {
            hashes.push(self.catalog.store(encode(written)?).await?);
        }
        Ok(hashes)
    }

    /// Runs that have started keep the definition that they pinned.
    pub async fn unregister(&self, name: &str, version: u32) -> Result<(), Error> {
        let remove = |release: &mut Release| {
            release.entry(name, Some(version))?;
            release.workflows.get_mut(name).and_then(|versions| versions.remove(&version));
            release.workflows.retain(|_, versions| !versions.is_empty());
            Ok(())
        };
        self.catalog.amend(&self.caller, remove).await
    }

    /// With its defaults filled in. The highest version, unless one is given.
    pub async fn definition(&self, name: &str, version: Option<u32>) -> Result<Value, Error> {
        self.definition_of(self.current().await?.entry(name, version)?).await
    }

    pub async fn definitions(&self, latest_only: bool) -> Result<Vec<Value>, Error> {
        let mut all = Vec::new();
        for versions in self.current().await?.workflows.values() {
            for entry in versions.values().skip(if latest_only {
                versions.len().saturating_sub(1)
            } else {
                0
            }) {
                all.push(self.definition_of(entry).await?);
            }
        }
        Ok(all)
    }

    async fn definition_of(&self, entry: &Entry) -> Result<Value, Error> {
        let mut definition = workflow_with_defaults(&self.catalog.fetch(&entry.hash).await?);
        (definition["createTime"], definition["updateTime"]) =
            (entry.created.into(), entry.updated.into());
        Ok(definition)
    }

    /// A registered workflow. The highest version, unless one is given.
    pub async fn registered_plan(
        &self,
        name: &str,
        version: Option<u32>,
    ) -> Result<Arc<Plan>, Error> {
        let release = self.current().await?;
        self.catalog.plan(&release.entry(name, version)?.hash, &release.hash).await
    }

    pub async fn versions(&self) -> Result<BTreeMap<String, Vec<Version>>, Error> {
        let list = |versions: &BTreeMap<u32, Entry>| {
            versions
                .iter()
                .map(|(&version, entry)| Version { version, created: entry.created })
                .collect()
        };
        let release = self.current().await?;
        Ok(release
            .workflows
            .iter()
            .map(|(name, versions)| (name.clone(), list(versions)))
            .collect())
    }

    /// Adds or replaces all of them, or none.
    pub async fn register_task_defs(&self, task_defs: &[Value]) -> Result<(), Error> {
        let names = check_all(task_defs, check_task_def)?;
        let add_all = |release: &mut Release| {
            Arc::make_mut(&mut release.task_defs)
                .extend(names.iter().cloned().zip(task_defs.iter().cloned()));
            Ok(())
        };
        self.catalog.amend(&self.caller, add_all).await
    }

    pub async fn unregister_task_def(&self, name: &str) -> Result<(), Error> {
        let remove = |release: &mut Release| {
            Arc::make_mut(&mut release.task_defs)
                .remove(name)
                .map(drop)
                .ok_or_else(|| no_task_def(name))
        };
        self.catalog.amend(&self.caller, remove).await
    }

    async fn current(&self) -> Result<Arc<Release>, Error> {
        self.catalog.current_release(&self.caller.namespace).await
    }

    pub async fn task_def(&self, name: &str) -> Result<Value, Error> {
        let release = self.current().await?;
        release.task_defs.get(name).map(task_def_with_defaults).ok_or_else(|| no_task_def(name))
    }

    pub async fn task_defs(&self) -> Result<Vec<Value>, Error> {
        Ok(self.current().await?.task_defs.values().map(task_def_with_defaults).collect())
    }
}

fn no_task_def(name: &str) -> Error {
    Error::NotFound(format!("there is no TaskDef \"{name}\""))
}
