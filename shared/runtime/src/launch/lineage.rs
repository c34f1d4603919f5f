//! Where a run comes from, and so what it inherits.

use convoke_engine::{Mandate, Run, TaskId, TaskNo, Trace, overlay};
use convoke_plan::Plan;
use serde_json::{Value, json};

use super::request::StartRequest;
use crate::base::{Error, Identity};

/// Every run of a tree stores its context.
const LARGEST_CONTEXT: usize = 4 << 10;

#[derive(Clone, Default)]
pub struct Lineage {
    pub parent: Option<TaskId>,
    pub origin: Option<TaskId>,
    pub depth: u32,
    /// `None` for the current one.
    pub release: Option<String>,
    /// `None` for the root of a tree.
    pub mandate: Option<Mandate>,
    /// The A2A caller whose task it is.
    pub client: Option<String>,
    /// Whether the request's `workflowDef` was checked with the definition that holds it.
    pub is_checked: bool,
    pub trace: Option<Trace>,
}

impl Lineage {
    /// For a run that this task starts.
    pub fn under(run: &Run, plan: &Plan, task: TaskNo) -> Self {
        Self {
            origin: run.tasks.get(task).map(|task| run.task_id(task.activation)),
            depth: run.start.depth + 1,
            release: Some(run.start.release.clone()),
            mandate: Some(run.mandate_for_child(plan, task)),
            trace: run.trace_under(Some(task)),
            ..Self::default()
        }
    }

    /// The undoing may take time that the budget no longer has.
    pub fn of_failure_workflow(run: &Run) -> Self {
        let mandate = Some(Mandate { deadline: None, ..run.mandate.clone() });
        let (depth, release) = (run.start.depth + 1, Some(run.start.release.clone()));
        Self { depth, release, mandate, trace: run.trace_under(None), ..Self::default() }.detached()
    }

    /// For a run that nobody waits for. Unless a flow stands above it, it is of the current release,
    /// or a workflow that starts its own successor could never be upgraded.
    pub fn detached(self) -> Self {
        Self { release: self.release.clone().filter(|_| self.is_pinned()), ..self }
    }

    pub(super) fn is_pinned(&self) -> bool {
        self.mandate.as_ref().is_some_and(|mandate| mandate.is_pinned)
    }
}

/// The mandate of a tree's root.
pub(super) fn first_mandate(
    request: &StartRequest,
    workflow: &str,
    caller: &Identity,
) -> Result<Mandate, Error> {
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
    let mut context = overlay(
        &json!({ "workload": workflow, "actor": caller.actor, "namespace": caller.namespace }),
        &given,
    );
    if let Some(organization) = &caller.organization {
        context["organization"] = organization.as_str().into();
    }
    Ok(Mandate { context: context.into(), ..Mandate::default() })
}
