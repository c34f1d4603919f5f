//! Runs that runs start: sub-workflows, START_WORKFLOW and failure workflows. Their ids are
//! derived, so each of these calls is safe to repeat.

use std::sync::Arc;

use convoke_engine::{CallNo, Decision, Failure, Intent, Order, Outcome, RunId, TaskId};
use serde_json::{Value, json};

use super::child_job::ChildJob;
use super::child_orders::{NO_LONGER_NEEDED, retry_child, stop_child};
use crate::base::Error;
use crate::config::Settings;
use crate::launch::{Launch, Launcher, Lineage, StartRequest};
use crate::runs::{Purpose, Runs};
use crate::views::child_outcome;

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
            Intent::RetryChild => retry_child(&self.runs, child, job).await?,
            _ => {}
        }
        let erased = || {
            let cure =
                if job.is_keyed { ", and its idempotencyKey stays used: give another" } else { "" };
            Error::NotFound(format!("its child, run {child}, has been erased{cure}"))
        };
        let parent =
            self.runs.try_glance(child, |run, _| run.start.parent).await?.ok_or_else(erased)?;
        if parent != Some(job.task) && !matches!(job.intent, Intent::Poll { .. }) {
            let watch = |decision: &mut Decision| {
                decision.watch(job.task);
                Ok(())
            };
            self.runs.transact(child, Purpose::Command, watch).await?;
        }
        self.runs.glance(child, |run, _| child_outcome(run, job.task)).await
    }

    async fn start_child(&self, job: &ChildJob) -> Result<RunId, Error> {
        if !job.is_keyed && self.runs.try_glance(job.derived_id, |_, _| ()).await?.is_some() {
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

    /// Has a child undo its steps, unless it is a keyed one that another run started.
    pub(super) async fn undo(
        &self,
        child: Option<RunId>,
        asker: TaskId,
        repeats: bool,
    ) -> Result<Outcome, Error> {
        let nothing = || Outcome::Completed(json!({ "undone": false }));
        let Some(child) = child else { return Ok(nothing()) };
        let order = |decision: &mut Decision| {
            if decision.run().start.origin.is_none_or(|origin| origin.run != asker.run) {
                return Ok(nothing());
            }
            decision.undo_for_parent(asker, repeats);
            Ok(decision.run().undo_outcome())
        };
        match self.runs.transact(child, Purpose::Command, order).await {
            Err(Error::NotFound(_)) => Ok(nothing()),
            other => other,
        }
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
        if self.settings.limits.check_payload("the input", &request.input).is_err() {
            let mut input = request.input.to_map();
            input.shift_remove("failedWorkflow");
            request.input = input.into();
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
