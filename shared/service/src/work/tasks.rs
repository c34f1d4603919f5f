//! Updates to tasks, and their logs.

use std::sync::Arc;

use convoke_engine::{Decision, LogLine, Millis, Run, RunId, TaskId, TaskStatus, Update, overlay};
use convoke_plan::Plan;
use convoke_runtime::limits::Permits;
use convoke_runtime::runs::{Purpose, Runs};
use convoke_runtime::{Error, Identity, Runtime, TaskView};
use serde_json::{Map, Value};

use super::polling::permit_of;
use crate::access::check_update;

pub struct Tasks {
    caller: Arc<Identity>,
    runs: Runs,
    permits: Permits,
}

impl Tasks {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            runs: runtime.runs(&caller.namespace),
            permits: runtime.permits(&caller.namespace),
        }
    }

    /// Gives the task as the update left it. A late or repeated update changes nothing.
    pub async fn update(
        &self,
        id: TaskId,
        update: Update,
        logs: Vec<String>,
    ) -> Result<TaskView, Error> {
        self.runs
            .transact(id.run, Purpose::Command, |decision| {
                check_update(&self.caller, decision.run(), decision.plan(), id.task)?;
                let was_open = decision.run().tasks.get(id.task).is_some_and(|task| task.is_open());
                decision.update(id.task, update.clone())?;
                if was_open {
                    decision.log(id.task, lines(&logs, decision.now()))?;
                }
                Ok(())
            })
            .await?;
        let look = |run: &Run, plan: &Plan| {
            let permit = permit_of(run, plan, id.task).filter(|_| run.tasks[id.task].is_open());
            (TaskView::of(run, plan, id.task), permit)
        };
        let (view, permit) = self.runs.glance(id.run, look).await?;
        if let Some(permit) = permit {
            self.permits.renew(&permit).await?;
        }
        Ok(view)
    }

    /// Updates the open task that has this reference, with or without its loop's suffix. `output`
    /// is laid over the task's own.
    pub async fn update_by_reference(
        &self,
        id: RunId,
        reference: &str,
        status: TaskStatus,
        output: Map<String, Value>,
    ) -> Result<TaskId, Error> {
        let output = Value::Object(output);
        self.runs
            .transact(id, Purpose::Command, |decision| {
                let run = decision.run();
                let task = run.latest(reference).filter(|&task| run.tasks[task].is_open());
                let task = task.ok_or_else(|| {
                    Error::NotFound(format!("run {id} has no open task \"{reference}\""))
                })?;
                check_update(&self.caller, run, decision.plan(), task)?;
                decision
                    .update(task, Update::new(status, overlay(&run.tasks[task].output, &output)))?;
                Ok(TaskId { run: id, task })
            })
            .await
    }

    pub async fn add_log(&self, id: TaskId, text: String) -> Result<(), Error> {
        let texts = [text];
        let add =
            |decision: &mut Decision| Ok(decision.log(id.task, lines(&texts, decision.now()))?);
        self.runs.transact(id.run, Purpose::Command, add).await
    }

    /// The task, and the lines logged for it.
    pub async fn get(&self, id: TaskId) -> Result<(TaskView, Vec<LogLine>), Error> {
        let look = |run: &Run, plan: &Plan| {
            let task = run.tasks.get(id.task).filter(|task| !task.dropped)?;
            Some((TaskView::of(run, plan, id.task), task.logs.clone()))
        };
        self.runs
            .glance(id.run, look)
            .await?
            .ok_or_else(|| Error::NotFound(format!("there is no task {id}")))
    }
}

fn lines(texts: &[String], at: Millis) -> Vec<LogLine> {
    texts.iter().map(|text| LogLine { at, text: text.clone() }).collect()
}
