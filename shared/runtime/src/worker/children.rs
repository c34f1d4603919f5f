//! Runs that runs start: sub-workflows, START_WORKFLOW and failure workflows. Their ids are
//! derived, so each of these calls is safe to repeat.

use std::sync::Arc;

use convoke_engine::{CallNo, Decision, Failure, Intent, Order, Outcome, Run, RunId, TaskId};
use convoke_plan::Plan;
use serde_json::{Value, json};

use super::child_job::ChildJob;
use crate::base::Error;
use crate::config::Settings;
use crate::launch::{Launch, Launcher, Lineage, StartRequest};
use crate::runs::{Purpose, Runs};
use crate::views::child_outcome;

const NO_LONGER_NEEDED: &str = "the task that started this run no longer needs it";

impl ChildJob {
    fn lineage(&self, parent: Option<TaskId>) -> Lineage {
        let is_checked = self.is_written && self.definition.is_some();
        Lineage { parent, is_checked, ..self.lineage.clone() }
    }

    /// A run that is to be cancelled before it is known to exist must never get going.
    pub(super) fn cancel_reason(&self) -> Option<&'static str> {
        (self.intent == Intent::Cancel).then_some(NO_LONGER_NEEDED)
    }

    fn inherit(&self, mut request: StartRequest) -> StartRequest {
        request.correlation_id = request.correlation_id.or(self.correlation_id.clone());
        if request.task_to_domain.is_empty() {
            request.task_to_domain = self.task_to_domain.clone();
        }
        request
    }
}

pub(super) struct Children {
    runs: Runs,
    launcher: Launcher,
    settings: Arc<Settings>,
}

impl Children {
    pub fn new(runs: Runs, launcher: Launcher, settings: Arc<Settings>) -> Self {
        Self { runs, launcher, settings }
    }

    pub(super) async fn run_child(&self, job: &ChildJob) -> Result<Outcome, Error> {
        let child = match job.remote {
            Some(child) => child,
            None => self.start_child(job).await?,
        };
        match job.intent {
            Intent::Cancel => stop_child(&self.runs, child, job).await?,
            Intent::RetryChild => self.retry_child(child, job).await?,
            _ => {}
        }
        let parent = self.runs.read(child, |run, _| run.start.parent).await?;
        if parent != Some(job.task) && !matches!(job.intent, Intent::Poll { .. }) {
            let watch = |decision: &mut Decision| {
                decision.watch(job.task);
                Ok(())
            };
            self.runs.transact(child, Purpose::Command, watch).await?;
        }
        self.runs.read(child, |run, _| child_outcome(run, job.task)).await
    }

    async fn start_child(&self, job: &ChildJob) -> Result<RunId, Error> {
        if !job.is_keyed && self.runs.find(job.derived_id, |_, _| ()).await?.is_some() {
            return Ok(job.derived_id);
        }
        let parent = job.cancel_reason().is_none().then_some(job.task);
        let (request, launch) = self.prepare_child(job, parent).await?;
        let launch = Launch { cancel_reason: job.cancel_reason(), ..launch };
        self.launcher.launch_as_asked(&request, &launch, Some(job.derived_id)).await
    }

    async fn prepare_child(
        &self,
        job: &ChildJob,
        parent: Option<TaskId>,
    ) -> Result<(StartRequest, Launch), Error> {
        let input = &job.input;
        let from_data = input.get("subWorkflowDefinition");
        let request = job.inherit(StartRequest::read(json!({
            "name": input["subWorkflowName"],
            "version": input["subWorkflowVersion"],
            "workflowDef": job.definition.as_ref().or(from_data),
            "input": input["workflowInput"],
            "taskToDomain": input["subWorkflowTaskToDomain"],
            "priority": input["priority"],
            "idempotencyKey": job.is_keyed.then_some(&job.message_id),
            "idempotencyStrategy": input["idempotencyStrategy"],
        }))?);
        let launch = self.launcher.prepare(&request, job.lineage(parent)).await?;
        if from_data.is_some() || job.definition.is_some() && !job.is_written {
            refuse_settings(&launch)?;
        }
        Ok((request, launch))
    }

    async fn retry_child(&self, id: RunId, job: &ChildJob) -> Result<(), Error> {
        // Read the child before the parent, so that a cancel which overtakes this call is seen in
        // one or the other.
        let last_order = self.runs.read(id, |run, _| run.steered).await?;
        let is_wanted = |parent: &Run, _: &Plan| parent.calls.contains_key(&job.call);
        if self.runs.find(job.task.run, is_wanted).await? != Some(true) {
            return Ok(());
        }
        let retry = |decision: &mut Decision| {
            let run = decision.run();
            if run.steered != last_order {
                return Err(Error::Unavailable(format!("run {id} has had a new order")));
            }
            // A child resumed since this call was made has been retried by an earlier delivery.
            if run.start.origin == job.lineage.origin && run.resumed < Some(job.since) {
                // A child that cannot be retried is reported as it stands.
                let _ = decision.retry_for_parent();
            }
            Ok(())
        };
        self.runs.transact(id, Purpose::Command, retry).await
    }

    /// A keyed run that another tree started takes no orders from this one.
    pub(super) async fn steer(
        &self,
        child: RunId,
        parent: RunId,
        order: Order,
        call: CallNo,
    ) -> Result<Outcome, Error> {
        let obey = |decision: &mut Decision| {
            if decision.run().start.origin.is_some_and(|origin| origin.run == parent) {
                decision.obey(order, call);
            }
            Ok(Outcome::Unchanged)
        };
        self.runs.transact(child, Purpose::Command, obey).await
    }

    pub(super) async fn reopen_parents(&self, child: RunId) -> Result<Outcome, Error> {
        self.runs.reopen_parents(child).await.map(|()| Outcome::Unchanged)
    }

    pub(super) async fn start_detached(&self, job: &ChildJob) -> Result<Outcome, Error> {
        let request = job.inherit(StartRequest::read(job.input["startWorkflow"].clone())?);
        let launch = match self.launcher.prepare(&request, job.lineage(None).detached()).await {
            // It may be registered by the time of a retry.
            Err(Error::NotFound(why)) => return Ok(Failure::retryable(why).into()),
            other => other?,
        };
        if request.workflow_def.is_some() {
            refuse_settings(&launch)?;
        }
        let id = self.launcher.launch_as_asked(&request, &launch, Some(job.derived_id)).await?;
        Ok(Outcome::Completed(json!({ "workflowId": id })))
    }

    pub(super) async fn compensate(
        &self,
        id: RunId,
        request: &StartRequest,
        lineage: &Lineage,
    ) -> Result<Outcome, Error> {
        let mut request = request.clone();
        // `failedWorkflow` holds the whole run, and may exceed the limit on inputs. Starting the
        // failure workflow without it is better than not starting it.
        if self.settings.limits.check_payload("the input", &request.input.clone().into()).is_err() {
            request.input.shift_remove("failedWorkflow");
        }
        let launch = self.launcher.prepare(&request, lineage.clone()).await?;
        self.launcher.launch_as_asked(&request, &launch, Some(id)).await?;
        Ok(Outcome::Completed(Value::Null))
    }
}

/// A definition that comes from a run's data may not read secrets or `workflow.env`.
fn refuse_settings(launch: &Launch) -> Result<(), Error> {
    if !launch.plan.reads_server_settings() {
        return Ok(());
    }
    let why = "a definition that comes from a run's data may not read workflow.secrets or \
               workflow.env: register it, and start it by name";
    Err(Error::Invalid(why.to_owned()))
}

/// Terminates a run, unless it has completed or is a keyed one that another task started.
pub(super) async fn stop_child(runs: &Runs, id: RunId, job: &ChildJob) -> Result<(), Error> {
    let is_ours = runs.read(id, |run, _| run.start.origin == job.lineage.origin).await?;
    if !is_ours && job.input["executionId"].is_null() {
        return Ok(());
    }
    let stop = |decision: &mut Decision| {
        // A pause that is still on its way must not hold the run if it is reopened.
        if is_ours {
            decision.note_order(job.call);
        }
        let reason = Some(NO_LONGER_NEEDED);
        // A run that has completed refuses this, which is fine.
        let _ = if job.kills { decision.kill(reason) } else { decision.cancel(reason) };
        Ok(())
    };
    runs.transact(id, Purpose::Command, stop).await
}
