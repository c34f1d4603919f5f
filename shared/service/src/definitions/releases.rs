//! Making a release from many definitions at once, and going back to an earlier one.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_plan::{check_task_def, flow_text};
use convoke_runtime::base::Clock;
use convoke_runtime::stores::{Catalog, Release};
use convoke_runtime::{Error, Identity, Record, Runtime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::registration::{Definitions, check_all};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Application {
    /// Conductor definitions, and flows as `{name, flow}` with their YAML as text.
    pub definitions: Vec<Value>,
    pub task_defs: Vec<Value>,
    /// Removes whatever is registered and not given here.
    pub prune: bool,
    /// Only gives the difference.
    pub dry_run: bool,
    /// The `from` of a dry run. If another release has been made since, it is a conflict.
    pub from: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Rollback {
    /// A release's number. By default, the one before the current one.
    pub to: Option<u64>,
    pub dry_run: bool,
    /// As for an application.
    pub from: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    /// The number of the release that was current.
    pub from: u64,
    /// The number of the one that is current now.
    pub release: u64,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// As in `workflow review, version 2`.
    pub what: String,
    /// As it was written. Null if it is added.
    pub before: Option<String>,
    /// Null if it is removed.
    pub after: Option<String>,
}

pub struct Releases {
    caller: Arc<Identity>,
    catalog: Arc<Catalog>,
    clock: Clock,
    definitions: Definitions,
}

impl Releases {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            catalog: runtime.catalog(),
            clock: runtime.clock(),
            definitions: Definitions::new(runtime, caller),
        }
    }

    pub async fn apply(&self, application: &Application) -> Result<Difference, Error> {
        let Application { definitions, task_defs, prune, dry_run, from } = application;
        let names =
            check_all(task_defs, check_task_def).map_err(|found| found.under("taskDefs"))?;
        let (record, before) = self.release_at(*from).await?;
        let mut next = (*before).clone();
        if *prune {
            next.task_defs = Arc::default();
        }
        Arc::make_mut(&mut next.task_defs).extend(names.into_iter().zip(task_defs.iter().cloned()));
        let checked = self.definitions.check_together(definitions, &next.task_defs)?;
        let hashes = self.definitions.store_all(definitions).await?;
        for (name, versions) in next.workflows.iter_mut().filter(|_| *prune) {
            versions.retain(|version, _| {
                checked.iter().any(|it| it.name == *name && it.version == *version)
            });
        }
        next.workflows.retain(|_, versions| !versions.is_empty());
        checked
            .iter()
            .zip(&hashes)
            .for_each(|(checked, hash)| checked.add_to(&mut next, hash, self.clock.now()));
        let is_pruned = |name: &&String| {
            before.workflows.contains_key(*name) && !next.workflows.contains_key(*name)
        };
        for parent in &checked {
            if let Some(child) = parent.children.iter().find(is_pruned) {
                return Err(Error::Conflict(format!(
                    "pruning would remove \"{child}\", which \"{}\" runs: apply that too, or do not prune",
                    parent.name
                )));
            }
        }
        self.move_to(&record, &before, &next, None, *dry_run).await
    }

    pub async fn roll_back(&self, rollback: &Rollback) -> Result<Difference, Error> {
        let (record, before) = self.release_at(rollback.from).await?;
        // After one rollback, the next goes further back.
        let to = rollback.to.unwrap_or(record.restores.unwrap_or(record.number).saturating_sub(1));
        let target = self.catalog.record(&self.caller.namespace, to).await?.ok_or_else(|| {
            Error::NotFound(match rollback.to {
                Some(to) => format!("there is no release {to}: the newest is {}", record.number),
                None => "there is no earlier release to go back to".to_owned(),
            })
        })?;
        let next = self.catalog.release(&target.release).await?;
        self.move_to(&record, &before, &next, target.restores.or(Some(to)), rollback.dry_run).await
    }

    /// Newest first.
    pub async fn list(&self, most: usize) -> Result<Vec<Record>, Error> {
        let (newest, mut all) =
            (self.catalog.current_record(&self.caller.namespace).await?.number, Vec::new());
        for number in (1..=newest).rev().take(most) {
            all.extend(self.catalog.record(&self.caller.namespace, number).await?);
        }
        Ok(all)
    }

    async fn release_at(&self, expected: Option<u64>) -> Result<(Record, Arc<Release>), Error> {
        let record = self.catalog.current_record(&self.caller.namespace).await?;
        if expected.is_some_and(|expected| expected != record.number) {
            return Err(overtaken());
        }
        let release = self.catalog.release(&record.release).await?;
        Ok((record, release))
    }

    async fn move_to(
        &self,
        record: &Record,
        before: &Release,
        next: &Release,
        restores: Option<u64>,
        dry_run: bool,
    ) -> Result<Difference, Error> {
        let (from, changes) = (record.number, self.changes(before, next).await?);
        let moves = !dry_run && (!changes.is_empty() || restores.is_some_and(|to| to != from));
        if moves && !self.catalog.make_current(&self.caller, record, next, restores).await? {
            return Err(overtaken());
        }
        Ok(Difference { from, release: from + u64::from(moves), changes })
    }

    async fn changes(&self, before: &Release, after: &Release) -> Result<Vec<Change>, Error> {
        let (mut workflows, mut task_defs) =
            (BTreeMap::<_, [_; 2]>::new(), BTreeMap::<_, [_; 2]>::new());
        for (side, release) in [before, after].into_iter().enumerate() {
            for (name, versions) in &release.workflows {
                for (version, entry) in versions {
                    workflows.entry((name, version)).or_default()[side] = Some(&entry.hash);
                }
            }
            for (name, def) in release.task_defs.iter() {
                task_defs.entry(name).or_default()[side] = Some(def);
            }
        }
        let mut changes = Vec::new();
        for ((name, version), hashes) in workflows.into_iter().filter(|(_, [old, new])| old != new)
        {
            let mut sides = [None, None];
            for (side, hash) in sides.iter_mut().zip(hashes) {
                let Some(hash) = hash else { continue };
                *side = Some(self.catalog.fetch::<Value>(hash).await?);
            }
            let what = match sides.iter().flatten().all(|written| flow_text(written).is_some()) {
                true => format!("flow {name}"),
                false => format!("workflow {name}, version {version}"),
            };
            changes.push(Change::of(what, sides.each_ref().map(Option::as_ref)));
        }
        let changed = task_defs.into_iter().filter(|(_, [old, new])| old != new);
        changes.extend(changed.map(|(name, sides)| Change::of(format!("TaskDef {name}"), sides)));
        Ok(changes)
    }
}

impl Change {
    fn of(what: String, sides: [Option<&Value>; 2]) -> Self {
        let text = |written: &Value| {
            flow_text(written).map_or_else(|| format!("{written:#}\n"), str::to_owned)
        };
        let [before, after] = sides.map(|side| side.map(text));
        Self { what, before, after }
    }
}

fn overtaken() -> Error {
    Error::Conflict(
        "another release was made meanwhile, and nothing was changed: try again".to_owned(),
    )
}
