//! What a worker needs to know to start or follow another run.

use std::collections::BTreeMap;

use convoke_engine::{
    CallNo, Intent, Json, Millis, PendingCall, Raise, Run, RunId, TaskId, TaskNo,
};
use convoke_plan::Plan;
use serde_json::{Value, json};

use crate::launch::{Lineage, StartRequest};
use crate::views::RunView;

pub(super) struct ChildJob {
    pub call: CallNo,
    pub intent: Intent,
    pub since: Millis,
    pub task: TaskId,
    pub input: Json,
    pub started: Millis,
    pub message_id: String,
    pub is_keyed: bool,
    /// The id of the run that it starts if it has no key.
    pub derived_id: RunId,
    /// Whether stopping the other run means killing it.
    pub kills: bool,
    pub remote: Option<RunId>,
    /// The child's definition, if the task's own definition embeds it.
    pub definition: Option<Value>,
    /// Whether the task was written in a definition, rather than made from data.
    pub is_written: bool,
    pub correlation_id: Option<String>,
    pub task_to_domain: BTreeMap<String, String>,
    pub lineage: Lineage,
    pub raise: Raise,
}

impl ChildJob {
    pub fn of(run: &Run, plan: &Plan, task: TaskNo, number: CallNo, call: &PendingCall) -> Self {
        let (id, task) = (run.task_id(task), &run.tasks[task]);
        let delegation = task.delegation.as_deref();
        let node = run.node(plan, task).ok();
        let definition =
            node.as_ref().map(|it| &it.source["subWorkflowParam"]["workflowDefinition"]);
        Self {
            call: number,
            intent: call.intent.clone(),
            since: call.since,
            task: id,
            derived_id: run.unkeyed_child(task),
            kills: run.is_killed,
            input: task.spec.input.clone(),
            started: task.started.unwrap_or(task.scheduled),
            message_id: run.message_id(task),
            is_keyed: delegation.is_some_and(|delegation| delegation.key.is_some()),
            remote: delegation.and_then(|delegation| delegation.remote.as_ref()?.parse().ok()),
            definition: definition.filter(|d| d.is_object()).cloned(),
            is_written: task.spec.role.is_some() || plan.find(&task.spec.reference).is_some(),
            correlation_id: run.start.correlation_id.clone(),
            task_to_domain: run.start.task_to_domain.clone(),
            lineage: Lineage::under(run, plan, id.task),
            raise: run.raise.clone(),
        }
    }
}

pub(super) fn failure_request(
    run: &Run,
    plan: &Plan,
    name: &str,
    version: Option<u32>,
) -> StartRequest {
    let mut input = run.start.input.to_map();
    let about = [
        ("workflowId", json!(run.id)),
        ("reason", json!(run.reason)),
        ("failureStatus", json!(run.status)),
        ("failureTaskId", json!(run.culprit.map(|task| run.task_id(task).to_string()))),
        ("failedWorkflow", json!(RunView::of(run, plan, true))),
    ];
    input.extend(about.map(|(key, value)| (key.to_owned(), value)));
    StartRequest {
        name: name.to_owned(),
        version,
        input: input.into(),
        correlation_id: run.start.correlation_id.clone(),
        task_to_domain: run.start.task_to_domain.clone(),
        ..StartRequest::default()
    }
}
