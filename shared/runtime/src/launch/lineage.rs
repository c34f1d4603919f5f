//! Where a run comes from, and so what it inherits.

use convoke_engine::{Inheritance, Replaced, Run, RunContext, TaskId, TaskNo, Trace};
use convoke_plan::Plan;
use convoke_plan::sdk::SDK;
use serde_json::Value;

use super::request::StartRequest;
use crate::base::{Error, Identity};

/// The context is kept small, since every run of a tree stores it.
const LARGEST_CONTEXT: usize = 4 << 10;

#[derive(Clone, Default)]
pub struct Lineage {
    pub parent: Option<TaskId>,
    pub origin: Option<TaskId>,
    pub depth: u32,
    pub is_successor: bool,
    /// `None` for the current release.
    pub release: Option<String>,
    /// `None` for the root of a tree.
    pub inheritance: Option<Inheritance>,
    /// The A2A caller whose task it is.
    pub client: Option<String>,
    /// Whether the request's `workflowDef` was checked with the definition that holds it.
    pub is_checked: bool,
    pub trace: Option<Trace>,
    pub replaces: Option<Replaced>,
}

impl Lineage {
    /// For a run that this task starts.
    pub fn under(run: &Run, plan: &Plan, task: TaskNo) -> Self {
        let is_successor = run.starts_only_successor(plan, task);
        let mut inheritance = run.inheritance_for_child(plan, task);
        if is_successor {
            inheritance.drop_repeated_budgets();
        }
        Self {
            origin: run.tasks.get(task).map(|task| run.task_id(task.first_attempt)),
            depth: run.start.depth + u32::from(!is_successor),
            is_successor,
            release: Some(run.start.release.clone()),
            inheritance: Some(inheritance),
            trace: run.trace_under(Some(task)),
            replaces: run.tasks.get(task).and_then(|task| run.replaced_child(task)),
            ..Self::default()
        }
    }

    /// A failure workflow does not inherit the budget's deadline, which may be why the run failed.
    pub fn of_failure_workflow(run: &Run) -> Self {
        let inheritance = Some(Inheritance { deadline: None, ..run.inheritance.clone() });
        let (depth, release) = (run.start.depth + 1, Some(run.start.release.clone()));
        Self { depth, release, inheritance, trace: run.trace_under(None), ..Self::default() }
            .detached()
    }

    /// For a run that nobody waits for. Unless a flow is among its ancestors, it uses the current
    /// release. Otherwise a workflow that starts its own successor could never be upgraded.
    pub fn detached(mut self) -> Self {
        // Otherwise a chain of successors would share message ids with other namespaces for ever.
        self.inheritance.iter_mut().for_each(|it| it.has_unmarked_keys = false);
        Self { release: self.release.clone().filter(|_| self.is_pinned()), ..self }
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.inheritance.as_ref().is_some_and(|inheritance| inheritance.is_pinned)
    }
}

pub(super) fn root_inheritance(
    request: &StartRequest,
    plan: &Plan,
    caller: &Identity,
) -> Result<Inheritance, Error> {
    let given = Value::Object(request.context.clone());
    let fixed = ["actor", "organization", "namespace", "release"];
    if let Some(key) = fixed.iter().find(|key| given.get(key).is_some()) {
        return Err(Error::Invalid(format!("context.{key} is set by the server: remove it")));
    }
    if convoke_expr::weigh(&given, 8).is_none_or(|bytes| bytes > LARGEST_CONTEXT) {
        return Err(Error::Invalid(format!(
            "the context is over the limit of {LARGEST_CONTEXT} bytes or 8 levels: put data in the input"
        )));
    }
    let mut labels = request.context.clone();
    if plan.is_sdk_agent {
        labels.insert(
            SDK.to_owned(),
            plan.source["metadata"][SDK].as_str().unwrap_or("conductor").into(),
        );
    }
    let context = RunContext {
        workload: labels.shift_remove("workload").unwrap_or_else(|| plan.name.as_str().into()),
        actor: caller.actor.clone(),
        namespace: caller.namespace.clone(),
        labels,
        organization: caller.organization.clone(),
    };
    Ok(Inheritance { context, ..Inheritance::default() })
}
