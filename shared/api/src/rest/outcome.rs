//! The wait and the answer that execute and a synchronous signal share.

use std::time::Duration;

use convoke_runtime::{
    Input, Json as Shared, Millis, Plan, Run, RunId, RunStatus, TaskNo, TaskView,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::fault::Answer;
use crate::reply::{Changed, Json};

/// What to answer with: the run itself, or the run or task that it has stopped at.
#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum ReturnStrategy {
    #[default]
    TargetWorkflow,
    BlockingWorkflow,
    BlockingTask,
    BlockingTaskInput,
}

pub(super) struct Wanted {
    pub references: Vec<String>,
    pub longest: Duration,
    pub strategy: ReturnStrategy,
    pub request_id: Option<String>,
}

/// A run or a task, as `responseType` says. It is the target run if that has stopped at no task.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outcome {
    response_type: ReturnStrategy,
    target_workflow_id: String,
    target_workflow_status: &'static str,
    /// The time ran out first.
    signal_timeout: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    #[serde(flatten)]
    subject: Subject,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Subject {
    workflow_id: String,
    status: &'static str,
    #[schemars(with = "Shared")]
    input: Input,
    output: Shared,
    variables: Shared,
    tasks: Vec<TaskView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason_for_incompletion: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<String>,
    priority: u8,
    create_time: Millis,
    update_time: Millis,
    #[serde(flatten)]
    task: Option<BlockingTask>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct BlockingTask {
    task_id: String,
    task_type: String,
    task_def_name: String,
    reference_task_name: String,
    retry_count: u32,
    workflow_type: String,
}

impl Wanted {
    pub async fn wait(self, cx: &Context, id: RunId) -> Answer<Changed<Outcome>> {
        let waits = cx.session.waits();
        let wait = waits.wait_until_blocked(id, &self.references, cx.patience(self.longest));
        let blocker = cx.while_connected(wait).await?;
        let shown = blocker.filter(|_| self.strategy != ReturnStrategy::TargetWorkflow);
        let (status, subject): (RunStatus, _) = match shown {
            None => {
                cx.session
                    .reader()
                    .read(id, |run, plan| (run.status, Subject::run(run, plan)))
                    .await?
            }
            Some(blocker) => {
                let look = |run: &Run, plan: &Plan| match self.strategy {
                    ReturnStrategy::BlockingWorkflow => Subject::run(run, plan),
                    _ => Subject::task(run, plan, blocker.task),
                };
                let subject = cx.session.reader().read(blocker.run, look).await?;
                (cx.session.reader().read(id, |run, _| run.status).await?, subject)
            }
        };
        let outcome = Outcome {
            response_type: shown.map_or(ReturnStrategy::TargetWorkflow, |_| self.strategy),
            target_workflow_id: id.to_string(),
            target_workflow_status: status.as_str(),
            signal_timeout: blocker.is_none() && !status.is_final(),
            request_id: self.request_id,
            subject,
        };
        Ok(Changed(id, Json(outcome)))
    }
}

impl Subject {
    fn run(run: &Run, plan: &Plan) -> Self {
        let tasks = run.shown_tasks().map(|(number, _)| TaskView::of(run, plan, number));
        Self { tasks: tasks.collect(), ..Self::without_tasks(run) }
    }

    fn task(run: &Run, plan: &Plan, number: TaskNo) -> Self {
        let view = TaskView::of(run, plan, number);
        Self {
            status: view.status,
            input: view.input_data.into(),
            output: view.output_data,
            reason_for_incompletion: view.reason_for_incompletion,
            create_time: view.scheduled_time,
            update_time: view.update_time,
            task: Some(BlockingTask {
                task_id: view.task_id,
                task_type: view.task_type,
                task_def_name: view.task_def_name,
                reference_task_name: view.reference_task_name,
                retry_count: view.retry_count,
                workflow_type: view.workflow_type,
            }),
            ..Self::without_tasks(run)
        }
    }

    fn without_tasks(run: &Run) -> Self {
        Self {
            workflow_id: run.id.to_string(),
            status: run.status.as_str(),
            input: run.start.input.clone(),
            output: run.output.clone(),
            variables: run.variables.clone(),
            tasks: Vec::new(),
            reason_for_incompletion: run.reason.clone(),
            correlation_id: run.start.correlation_id.clone(),
            priority: run.start.priority,
            create_time: run.created,
            update_time: run.updated,
            task: None,
        }
    }
}
