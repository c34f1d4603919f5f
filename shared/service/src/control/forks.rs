//! Forking: a new run that keeps an old one's results up to a step.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoke_engine::{KeptResults, Run, RunId, Start, TaskId, TaskNo};
use convoke_plan::Plan;
use convoke_runtime::base::Clock;
use convoke_runtime::launch::{Launch, Launcher, Lineage};
use convoke_runtime::limits::Budgets;
use convoke_runtime::runs::Runs;
use convoke_runtime::stores::Catalog;
use convoke_runtime::{Error, Identity, Runtime, Scope, Settings, StartRequest};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::repeated_calls::{Level, RepeatedCall};
use crate::access::{check_earlier_approvals, check_restart};

const MOST_NAMED: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ForkRequest {
    /// The first step to run afresh. In a loop, `step__2` names a pass, and `step` the last.
    /// `step/inner` names a step of the child that `step` started.
    pub from_task_ref: String,
    /// Replaces the original's.
    #[serde(default)]
    pub input: Option<Map<String, Value>>,
    /// A version as it is registered now, or 0 for the highest. Without it, the original's own.
    #[serde(default)]
    pub version: Option<u32>,
    /// A second request with this key for the same run gives the first one's fork.
    #[serde(default)]
    pub idempotency_key: Option<String>,
}

/// Where a fork begins: a task of its run, then one of that task's child, and so on.
struct Path {
    tasks: Vec<TaskId>,
    references: Vec<String>,
}

struct Original {
    start: Start,
    created: u64,
    target: TaskId,
    /// The step of the definition that is, or holds, the target.
    step: Option<String>,
    kept: KeptResults,
}

pub struct Forks {
    caller: Arc<Identity>,
    runs: Runs,
    launcher: Launcher,
    catalog: Arc<Catalog>,
    budgets: Budgets,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Forks {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            runs: runtime.runs(&caller.namespace),
            launcher: runtime.launcher(caller),
            catalog: runtime.catalog(),
            budgets: runtime.budgets(),
            settings: runtime.settings(),
            clock: runtime.clock(),
        }
    }

    /// Gives the new run's id once it is durable. The original is only read.
    pub async fn fork(&self, id: RunId, request: ForkRequest) -> Result<RunId, Error> {
        let path = self.find(id, &request.from_task_ref).await?;
        let Original { start: old, created, target, step, kept } =
            self.runs.read(id, |run, plan| self.original(run, plan, &path, &request)).await??;
        for &task in &path.tasks {
            check_earlier_approvals(&self.caller, &self.runs, task).await?;
        }
        let input = request.input.map_or_else(|| old.input.clone(), Into::into);
        let key = request.idempotency_key.as_deref().filter(|key| !key.is_empty());
        let keyed = key.map(|key| RunId::derive(&["fork", &id.to_string(), key]));
        let fork = keyed.unwrap_or_else(|| uuid::Uuid::now_v7().into());
        let who = &self.caller;
        let mut inheritance =
            old.inheritance.clone().for_fork(fork, self.clock.now().saturating_sub(created));
        inheritance.context.actor.clone_from(&who.actor);
        inheritance.context.organization.clone_from(&who.organization);

        let (plan, start) = if request.version.is_some() {
            let (name, version) = (old.name.clone(), request.version);
            let asked = StartRequest { name, version, input, ..StartRequest::default() };
            let lineage = Lineage { inheritance: Some(inheritance), ..Lineage::default() };
            let Launch { plan, start, .. } = self.launcher.prepare(&asked, lineage).await?;
            (plan, start)
        } else {
            let plan = self.catalog.plan_of(&old).await?;
            self.budgets.check_prices(&plan, &inheritance.context.namespace)?;
            let input = self.launcher.checked_input(&plan, &input)?;
            (plan, Start { input, inheritance, ..old.clone() })
        };
        if let Some(step) = step.filter(|step| plan.find(step).is_none()) {
            return Err(Error::Invalid(format!(
                "version {} of \"{}\" has no step \"{step}\": fork from one that both have",
                plan.version, plan.name
            )));
        }
        let Start { correlation_id, priority, task_to_domain, depth, thread, .. } = old;
        let start = Start {
            correlation_id,
            priority,
            task_to_domain,
            depth,
            thread,
            parent: None,
            origin: None,
            is_successor: false,
            client: None,
            forked_from: Some(target),
            trace: self.launcher.first_trace(None),
            listeners: self.settings.config.listeners(&self.caller.namespace, &plan.name, true),
            cost_labels: self.settings.config.cost.labels.clone(),
            ..start
        };
        for task in &path.tasks {
            self.runs.note_fork(task.run, fork).await?;
        }
        self.launcher
            .launch(
                fork,
                &Launch { plan, start, kept, cancel_reason: None, is_awaited: false },
                keyed.is_none(),
                None,
            )
            .await?;
        Ok(fork)
    }

    /// `version` is as in a `ForkRequest`.
    pub async fn repeated_calls(
        &self,
        id: RunId,
        reference: &str,
        version: Option<u32>,
    ) -> Result<Vec<RepeatedCall>, Error> {
        let Path { tasks, references } = self.find(id, reference).await?;
        let (mut earlier, mut later, mut above) = (Vec::new(), Vec::new(), String::new());
        for (depth, (task, reference)) in tasks.iter().zip(&references).enumerate() {
            let newer = match version {
                Some(version) => {
                    self.registered(task.run, if depth == 0 { version } else { 0 }).await?
                }
                None => None,
            };
            let within = &references[depth + 1..];
            let level = Level { target: task.task, above: &above, within, newer: newer.as_deref() };
            let (before, after) =
                self.runs.read(task.run, |run, plan| level.calls(run, plan)).await?;
            earlier.extend(before);
            later.splice(..0, after);
            above = format!("{above}{reference}/");
        }
        Ok([earlier, later].concat())
    }

    /// That version of the run's workflow, or the highest for 0, if it is registered now.
    async fn registered(&self, id: RunId, version: u32) -> Result<Option<Arc<Plan>>, Error> {
        let name = self.runs.read(id, |run, _| run.start.name.clone()).await?;
        let release = self.catalog.current_release(&self.caller.namespace).await?;
        let Ok(entry) = release.entry(&name, Some(version).filter(|it| *it > 0)) else {
            return Ok(None);
        };
        self.catalog.plan(&entry.hash, &release.hash).await.map(Some)
    }

    async fn find(&self, id: RunId, written: &str) -> Result<Path, Error> {
        let mut path = Path { tasks: Vec::new(), references: Vec::new() };
        let mut next = Some((id, written.trim()));
        while let Some((id, written)) = next {
            let parent = path.tasks.last().map(|task| task.run);
            let look = |run: &Run, _: &Plan| {
                if parent.is_some() && run.start.origin.map(|it| it.run) != parent {
                    let why =
                        format!("another run started run {id}: fork from the step that uses it");
                    return Err(Error::Invalid(why));
                }
                let (task, rest) = first_step(run, written)?;
                Ok((run.task_id(task), run.full_reference(&run.tasks[task]), rest))
            };
            let (task, reference, rest) = self.runs.read(id, look).await??;
            path.tasks.push(task);
            path.references.push(reference);
            next = rest;
        }
        Ok(path)
    }

    fn original(
        &self,
        run: &Run,
        plan: &Plan,
        path: &Path,
        request: &ForkRequest,
    ) -> Result<Original, Error> {
        let target = path.tasks[0].task;
        let kept = run.kept_results(plan, target, &path.references[1..]);
        check_restart(&self.caller, run)?;
        if request.input.is_some() && !kept.is_empty() && !self.caller.may(Scope::Admin) {
            let why = "the steps that a fork keeps did not see its new input, and may be checks of it, \
                       so this needs the scope admin";
            return Err(Error::Forbidden(why.to_owned()));
        }
        let task = &run.tasks[target];
        let owner = task.spec.role.and(task.spec.frame).map(|frame| &run.tasks[frame.owner]);
        let step = &owner.unwrap_or(task).spec.reference;
        Ok(Original {
            start: Start { thread: run.link_for_copy(), ..run.start.clone() },
            created: run.created,
            target: run.task_id(target),
            step: plan.find(step).map(|_| step.clone()),
            kept,
        })
    }
}

/// A child, and the rest of a path within it.
type Inner<'a> = (RunId, &'a str);

/// The run's own step in `step/inner`, with its child and what is left. A reference may have a slash too.
fn first_step<'a>(run: &Run, written: &'a str) -> Result<(TaskNo, Option<Inner<'a>>), Error> {
    let mut splits = written.match_indices('/').map(|(at, _)| (&written[..at], &written[at + 1..]));
    let split = splits.find(|(step, _)| run.latest(step).is_some());
    let Some((step, inner)) = split.filter(|_| run.latest(written).is_none()) else {
        return Ok((target_of(run, written)?, None));
    };
    let number = target_of(run, step)?;
    let task = &run.tasks[number];
    let child = run.possible_child(task).filter(|_| task.delegation.is_some());
    let none = || Error::Invalid(format!("\"{step}\" waited for no child: fork from \"{step}\""));
    Ok((number, Some((child.ok_or_else(none)?, inner))))
}

fn target_of(run: &Run, reference: &str) -> Result<TaskNo, Error> {
    match run.latest(reference.trim()) {
        Some(undo) if run.tasks[undo].is_in_undo => {
            Err(Error::Invalid(format!("\"{reference}\" is an undo: fork from a step")))
        }
        found => found.ok_or_else(|| no_such_step(run, reference.trim())),
    }
}

fn no_such_step(run: &Run, reference: &str) -> Error {
    let mut seen = BTreeSet::new();
    let reached = run.shown_tasks().filter(|(_, task)| seen.insert(&task.spec.reference));
    let names: Vec<_> =
        reached.map(|(_, task)| run.full_reference(task)).take(MOST_NAMED).collect();
    Error::Invalid(format!(
        "run {} did not come to a step \"{reference:.200}\": name one such as {}",
        run.id,
        names.join(", ")
    ))
}
