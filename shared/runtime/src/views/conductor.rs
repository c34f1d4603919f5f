//! Runs and tasks in Conductor's shape. Unset times are 0, and absent fields are left out.

use std::collections::{BTreeMap, BTreeSet};

use convoke_engine::{Cause, Input, Json, Millis, Run, Task, TaskNo};
use convoke_plan::{Plan, TaskKind, workflow_with_defaults};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Workflow")]
pub struct RunView {
    pub workflow_id: String,
    pub workflow_name: String,
    pub workflow_version: u32,
    pub status: &'static str,
    #[schemars(with = "Json")]
    pub input: Input,
    pub output: Json,
    pub variables: Json,
    /// Every attempt, in scheduling order.
    pub tasks: Vec<TaskView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason_for_incompletion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    pub priority: u8,
    pub create_time: Millis,
    pub start_time: Millis,
    pub update_time: Millis,
    pub end_time: Millis,
    pub last_retried_time: Millis,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_workflow_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_workflow_task_id: Option<String>,
    pub failed_reference_task_names: BTreeSet<String>,
    pub failed_task_names: BTreeSet<String>,
    pub task_to_domain: BTreeMap<String, String>,
    pub workflow_definition: Value,
    /// Why it did not complete: cancelled, killed, budget_exceeded, denied, depth_exceeded,
    /// max_iterations, timed_out or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<&'static str>,
    /// The same for every run of a tree.
    pub context: Value,
    /// The first attempt of the task that started it, in whatever way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_by_task_id: Option<String>,
    /// The task of another run at which it was forked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from_task_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Task")]
pub struct TaskView {
    pub task_id: String,
    pub task_type: String,
    /// Such as `http`, `human`, or `simple` for a worker's task, whose `taskType` is its name.
    #[schemars(with = "String")]
    pub kind: TaskKind,
    pub task_def_name: String,
    pub reference_task_name: String,
    pub status: &'static str,
    pub input_data: Json,
    pub output_data: Json,
    /// What a call gave after the task had timed out or been cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_output_data: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason_for_incompletion: Option<String>,
    pub seq: usize,
    pub retry_count: u32,
    pub retried: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retried_task_id: Option<String>,
    pub iteration: usize,
    pub poll_count: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    pub scheduled_time: Millis,
    pub start_time: Millis,
    pub update_time: Millis,
    pub end_time: Millis,
    pub callback_after_seconds: u64,
    pub response_timeout_seconds: u64,
    pub workflow_instance_id: String,
    pub workflow_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_workflow_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow_task: Option<Json>,
    /// As a run's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<&'static str>,
    /// The tokens and cost of its call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Value>,
    /// True if a fork took its result from the original.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused: Option<bool>,
}

impl RunView {
    pub fn of(run: &Run, plan: &Plan, with_tasks: bool) -> Self {
        let start = &run.start;
        let tasks = with_tasks
            .then(|| run.shown_tasks().map(|(n, _)| TaskView::of(run, plan, n)).collect());
        Self {
            workflow_id: run.id.to_string(),
            workflow_name: start.name.clone(),
            workflow_version: start.version,
            status: run.status.as_str(),
            input: start.input.clone(),
            output: run.output.clone(),
            variables: match plan.is_sdk_agent && with_tasks {
                true => super::sdk::variables(run, plan).into(),
                false => run.variables.clone(),
            },
            tasks: tasks.unwrap_or_default(),
            reason_for_incompletion: run.reason.clone(),
            correlation_id: start.correlation_id.clone(),
            priority: start.priority,
            create_time: run.created,
            start_time: run.created,
            update_time: run.updated,
            end_time: run.ended.unwrap_or(0),
            last_retried_time: run.resumed.unwrap_or(0),
            parent_workflow_id: start.parent.map(|parent| parent.run.to_string()),
            parent_workflow_task_id: start.parent.map(|parent| parent.to_string()),
            failed_reference_task_names: failed(run).map(|task| run.full_reference(task)).collect(),
            failed_task_names: failed(run).map(|task| task.spec.name.clone()).collect(),
            task_to_domain: start.task_to_domain.clone(),
            workflow_definition: workflow_with_defaults(&plan.source),
            outcome: run.outcome().map(Cause::as_str),
            context: run.context(),
            started_by_task_id: start.origin.map(|origin| origin.to_string()),
            forked_from_task_id: start.forked_from.map(|task| task.to_string()),
        }
    }
}

impl TaskView {
    /// `number` must be one of the run's tasks.
    pub fn of(run: &Run, plan: &Plan, number: TaskNo) -> Self {
        let task = &run.tasks[number];
        let written = || plan.find(&task.spec.reference).map(|id| plan.nodes[id].source.clone());
        Self {
            task_id: run.task_id(number).to_string(),
            task_type: task.type_name().to_owned(),
            kind: task.kind(),
            task_def_name: task.spec.name.clone(),
            reference_task_name: run.full_reference(task),
            status: task.status.as_str(),
            input_data: as_object(&task.spec.input),
            output_data: as_object(run.output_of(task)),
            late_output_data: task.late_output.clone(),
            reason_for_incompletion: task.reason.clone().or_else(|| run.stall_of(task)),
            seq: number + 1,
            retry_count: task.retry_count,
            retried: task.retried,
            retried_task_id: task.spec.retry_of.map(|earlier| run.task_id(earlier).to_string()),
            iteration: task.iteration(),
            poll_count: task.poll_count,
            worker_id: task.worker_id.clone(),
            domain: task.domain.clone(),
            scheduled_time: task.scheduled,
            start_time: task.started.unwrap_or(0),
            update_time: task.updated,
            end_time: task.ended.unwrap_or(0),
            callback_after_seconds: task.callback / 1000,
            response_timeout_seconds: task.spec.timeouts.response.unwrap_or(0) / 1000,
            workflow_instance_id: run.id.to_string(),
            workflow_type: run.start.name.clone(),
            correlation_id: run.start.correlation_id.clone(),
            sub_workflow_id: task.child().map(|child| child.to_string()),
            workflow_task: run.definition_of(task).map(|it| it.clone().into()).or_else(written),
            outcome: task.outcome().map(Cause::as_str),
            usage: task.usage.map(|usage| usage.to_json()),
            reused: task.is_reused().then_some(true),
        }
    }
}

pub(crate) fn failed(run: &Run) -> impl Iterator<Item = &Task> {
    use convoke_engine::TaskStatus::{Failed, FailedWithTerminalError};
    run.tasks
        .loaded()
        .map(|(_, task)| task)
        .filter(|task| !task.dropped && matches!(task.status, Failed | FailedWithTerminalError))
}

/// Typed clients cannot read a run in which a task's data is anything else, as a `return` step's input may be.
fn as_object(data: &Json) -> Json {
    if data.is_object() || data.is_null() {
        data.clone()
    } else {
        json!({ "content": data }).into()
    }
}
