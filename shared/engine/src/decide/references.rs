//! What `${...}` can see.

use std::borrow::Cow;
use std::collections::BTreeMap;

use convoke_calls::{Cause, TaskNo};
use convoke_expr::{Resolved, Scope, Template};
use serde_json::Value;

use crate::decide::Decision;
use crate::state::Run;

const WORKFLOW_FIELDS: [&str; 12] = [
    "input",
    "output",
    "variables",
    "status",
    "workflowId",
    "workflowType",
    "version",
    "correlationId",
    "parentWorkflowId",
    "parentWorkflowTaskId",
    "reasonForIncompletion",
    "schemaVersion",
];

const TASK_FIELDS: [&str; 18] = [
    "input",
    "output",
    "status",
    "taskId",
    "taskType",
    "taskDefName",
    "referenceTaskName",
    "retryCount",
    "pollCount",
    "iteration",
    "scheduledTime",
    "startTime",
    "endTime",
    "reasonForIncompletion",
    "workerId",
    "callbackAfterSeconds",
    "correlationId",
    "workflowInstanceId",
];

impl Decision<'_> {
    /// Resolves a template for the task that is about to be scheduled.
    pub(crate) fn resolve(&self, template: &Template) -> Resolved {
        self.resolve_with(template, &Value::Null)
    }

    /// Whether a reference in this part of the definition finds nothing, or an empty value.
    pub(crate) fn is_incomplete(&self, written: &Value) -> bool {
        let template = self.cx.plan.template(&serde_json::json!({ "written": written }));
        !self.resolve(&template).incomplete.is_empty()
    }

    /// `args` are those of the tool call that the task carries out.
    pub(crate) fn resolve_with(&self, template: &Template, args: &Value) -> Resolved {
        // Twice the limit, since a value may be a little smaller once it is embedded in text.
        let largest = self.cx.limits.payload_bytes.saturating_mul(2);
        template.resolve(&RunScope { run: self.run, env: self.cx.env, args, largest })
    }
}

struct RunScope<'a> {
    run: &'a Run,
    env: &'a BTreeMap<String, String>,
    args: &'a Value,
    largest: usize,
}

impl RunScope<'_> {
    fn of_workflow(&self, field: &str) -> Option<Cow<'_, Value>> {
        let (run, start) = (self.run, &self.run.start);
        Some(Cow::Owned(match field {
            "input" => return Some(Cow::Borrowed(&start.input)),
            "output" => return Some(Cow::Borrowed(&run.output)),
            "variables" => return Some(Cow::Borrowed(&run.variables)),
            "args" => return Some(Cow::Borrowed(self.args)),
            "context" => run.context(),
            "status" => run.status.as_str().into(),
            "workflowId" => run.id.to_string().into(),
            "workflowType" => start.name.clone().into(),
            "version" => start.version.into(),
            "correlationId" => start.correlation_id.clone().into(),
            "parentWorkflowId" => start.parent.map(|parent| parent.run.to_string()).into(),
            "parentWorkflowTaskId" => start.parent.map(|parent| parent.to_string()).into(),
            "reasonForIncompletion" => run.reason.clone().into(),
            "schemaVersion" => 2.into(),
            _ => return None,
        }))
    }

    fn of_task(&self, number: TaskNo, field: &str) -> Option<Cow<'_, Value>> {
        let (run, task) = (self.run, &self.run.tasks[number]);
        Some(Cow::Owned(match field {
            "input" => return Some(Cow::Borrowed(&task.spec.input)),
            "output" => return Some(Cow::Borrowed(&task.output)),
            "status" => task.status.as_str().into(),
            "outcome" => task.outcome().map(Cause::as_str).into(),
            "taskId" => run.task_id(number).to_string().into(),
            "taskType" => task.type_name().into(),
            "taskDefName" => task.spec.name.clone().into(),
            "referenceTaskName" => run.full_reference(task).into(),
            "retryCount" => task.retry_count.into(),
            "pollCount" => task.poll_count.into(),
            "iteration" => task.iteration().into(),
            "scheduledTime" => task.scheduled.into(),
            "startTime" => task.started.unwrap_or(0).into(),
            "endTime" => task.ended.unwrap_or(0).into(),
            "reasonForIncompletion" => task.reason.clone().into(),
            "workerId" => task.worker_id.clone().into(),
            "callbackAfterSeconds" => (task.callback / 1000).into(),
            "correlationId" => run.start.correlation_id.clone().into(),
            "workflowInstanceId" => run.id.to_string().into(),
            _ => return None,
        }))
    }
}

impl Scope for RunScope<'_> {
    fn field(&self, root: &str, field: &str) -> Option<Cow<'_, Value>> {
        match root {
            "workflow" => self.of_workflow(field),
            reference => self.of_task(self.run.latest(reference)?, field),
        }
    }

    fn whole(&self, root: &str) -> Option<Value> {
        let fields: &[&str] = match root {
            "CPEWF_TASK_ID" => {
                return Some(self.run.task_id(self.run.tasks.len()).to_string().into());
            }
            "workflow" => &WORKFLOW_FIELDS,
            _ => &TASK_FIELDS,
        };
        fields.iter().map(|&field| Some((field, self.field(root, field)?.into_owned()))).collect()
    }

    fn env(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str)
    }

    fn largest_result(&self) -> usize {
        self.largest
    }
}
