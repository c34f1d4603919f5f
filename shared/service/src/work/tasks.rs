//! Updates to tasks, and their logs.

use std::sync::Arc;

use convoke_calls::Revealed;
use convoke_engine::{
    Decision, LogLine, Millis, Run, RunId, TaskId, TaskNo, TaskStatus, Update, overlay,
};
use convoke_plan::Plan;
use convoke_runtime::limits::Permits;
use convoke_runtime::runs::{Purpose, Runs};
use convoke_runtime::stores::SecretStore;
use convoke_runtime::views::{is_approval, questions};
use convoke_runtime::{Error, Identity, Runtime, TaskView};
use serde_json::{Map, Value};

use super::polling::permit_of;
use crate::access::check_update;

pub struct Tasks {
    caller: Arc<Identity>,
    runs: Runs,
    permits: Permits,
    secrets: SecretStore,
}

impl Tasks {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            runs: runtime.runs(&caller.namespace),
            permits: runtime.permits(&caller.namespace),
            secrets: runtime.secrets(),
        }
    }

    /// Gives the task as the update left it. A late or repeated update changes nothing.
    pub async fn update(
        &self,
        id: TaskId,
        mut update: Update,
        mut logs: Vec<String>,
    ) -> Result<TaskView, Error> {
        let secrets = self.secrets_of(id.run, |_| Some(id.task)).await?;
        secrets.hide_in_json(&mut update.output);
        logs.iter_mut().chain(&mut update.reason).for_each(|text| secrets.hide_in_text(text));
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
        let mut output = Value::Object(output);
        self.secrets_of(id, |run| run.latest(reference)).await?.hide_in_json(&mut output);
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

    /// A person's answer to a question or a HUMAN task. One that breaks the task's schema is refused,
    /// and the task waits on. The task's log says who answered.
    pub async fn answer(&self, id: TaskId, output: Map<String, Value>) -> Result<(), Error> {
        let (output, signature) =
            (Value::Object(output), [format!("answered by {}", self.caller.actor)]);
        let answer = |decision: &mut Decision| {
            let (run, plan) = (decision.run(), decision.plan());
            let asker = questions(run).find(|(number, it)| *number == id.task && !is_approval(it));
            let Some((_, task)) = asker else {
                let last = run.tasks.get(id.task).and_then(|task| task.logs.last());
                let why = match last.filter(|line| line.text.starts_with("answered by ")) {
                    Some(line) => format!("it was already {}", line.text),
                    None => "it was answered, has ended, or needs none".to_owned(),
                };
                return Err(Error::Conflict(format!("task {id} waits for no answer: {why}")));
            };
            check_update(&self.caller, run, plan, id.task)?;
            let (output, node) = (overlay(&task.output, &output), run.node(plan, task)?);
            let schema = node.policy.output_schema.as_ref().filter(|_| task.delegation.is_none());
            if let Some(Err(why)) = schema.map(|schema| schema.check(&output)) {
                return Err(Error::Invalid(format!("the answer breaks the task's schema: {why}")));
            }
            decision.update(id.task, Update::new(TaskStatus::Completed, output))?;
            Ok(decision.log(id.task, lines(&signature, decision.now()))?)
        };
        self.runs.transact(id.run, Purpose::Command, answer).await
    }

    pub async fn add_log(&self, id: TaskId, mut text: String) -> Result<(), Error> {
        self.secrets_of(id.run, |_| Some(id.task)).await?.hide_in_text(&mut text);
        let texts = [text];
        let add =
            |decision: &mut Decision| Ok(decision.log(id.task, lines(&texts, decision.now()))?);
        self.runs.transact(id.run, Purpose::Command, add).await
    }

    /// Those that the task's worker was given, and may echo.
    async fn secrets_of(
        &self,
        id: RunId,
        task: impl Fn(&Run) -> Option<TaskNo>,
    ) -> Result<Revealed, Error> {
        let names = |run: &Run, _: &Plan| {
            let task = task(run).and_then(|number| run.tasks.get(number));
            Vec::from_iter(
                task.into_iter().flat_map(|it| &it.spec.secrets).map(|it| it.name().to_owned()),
            )
        };
        self.secrets.named(&self.caller.namespace, &self.runs.glance(id, names).await?).await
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
