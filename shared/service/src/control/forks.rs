//! Forking: a new run that keeps an old one's results up to a step.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoke_engine::{KeptResults, Run, RunId, Start, Task, TaskId, TaskNo};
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

use crate::access::{check_earlier_approvals, check_restart};

const MOST_NAMED: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ForkRequest {
    /// The first step to run afresh. In a loop, `step__2` names a pass, and `step` the last.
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

/// A call or a child that a fork makes again, if it goes the way that its original went.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RepeatedCall {
    pub reference: String,
    pub task_type: String,
    /// The tool, the model or the workflow.
    pub calls: Option<String>,
    /// What it cost the original, without its child.
    pub usd: f64,
    /// Whether it is made again only if an earlier result, or an approver's edit, differs.
    pub if_changed: bool,
}

impl RepeatedCall {
    pub fn all(run: &Run, plan: &Plan, target: TaskNo) -> Vec<Self> {
        let describe = |(task, if_changed): (&Task, bool)| Self {
            reference: run.full_reference(task),
            task_type: task.type_name().to_owned(),
            calls: (run.tool_call(task).map(|call| call.name).or_else(|| task.model()))
                .or_else(|| task.child_name().map(str::to_owned)),
            usd: task.usage.unwrap_or_default().usd(),
            if_changed,
        };
        run.made_again(plan, &run.kept_results(plan, target)).map(describe).collect()
    }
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
        let Original { start: old, created, target, step, kept } =
            self.runs.read(id, |run, plan| self.original(run, plan, &request)).await??;
        check_earlier_approvals(&self.caller, &self.runs, target).await?;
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
        self.runs.note_fork(id, fork).await?;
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

    pub async fn repeated_calls(
        &self,
        id: RunId,
        reference: &str,
    ) -> Result<Vec<RepeatedCall>, Error> {
        let list =
            |run: &Run, plan: &Plan| Ok(RepeatedCall::all(run, plan, target_of(run, reference)?));
        self.runs.read(id, list).await?
    }

    fn original(&self, run: &Run, plan: &Plan, request: &ForkRequest) -> Result<Original, Error> {
        let target = target_of(run, &request.from_task_ref)?;
        let kept = run.kept_results(plan, target);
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
