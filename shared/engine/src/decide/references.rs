//! What references, and a flow's jq programs, can see.

use std::borrow::Cow;
use std::collections::BTreeMap;

use convoke_calls::{Cause, TaskNo};
use convoke_expr::{Job, Language, PREVIOUS, Resolved, STEP_FIELDS, Scope, Template};
use convoke_plan::{Program, TaskKind};
use serde_json::{Value, json};

use crate::decide::Decision;
use crate::state::{Frame, Run, Task};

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

/// Where in a run a reference stands.
#[derive(Clone, Copy, Default)]
pub(crate) struct Viewpoint {
    pub frame: Option<Frame>,
    pub undoes: Option<TaskNo>,
}

impl Viewpoint {
    pub fn of(task: &Task) -> Self {
        Self { frame: task.spec.frame, undoes: task.spec.undoes }
    }
}

impl Decision<'_> {
    pub(crate) fn resolve(&self, template: &Template, from: Viewpoint) -> Resolved {
        self.resolve_with(template, from, &Value::Null)
    }

    /// Whether a reference in this part of the definition finds nothing, or an empty value.
    pub(crate) fn is_incomplete(&self, written: &Value, from: Viewpoint) -> bool {
        let template = self.cx.plan.template(&json!({ "written": written }));
        !self.resolve(&template, from).incomplete.is_empty()
    }

    /// `args` are those of the tool call that the task carries out.
    pub(crate) fn resolve_with(
        &self,
        template: &Template,
        from: Viewpoint,
        args: &Value,
    ) -> Resolved {
        template.resolve(&self.scope(from, args))
    }

    fn scope<'s>(&'s self, from: Viewpoint, args: &'s Value) -> RunScope<'s> {
        // Twice the limit, since a value may be a little smaller once it is embedded in text.
        let largest = self.cx.limits.payload_bytes.saturating_mul(2);
        RunScope {
            run: self.run,
            env: self.cx.env,
            is_flow: self.cx.plan.is_flow,
            from,
            args,
            largest,
        }
    }

    /// The program, with only those parts of the run that it reads. So an item's cost does not grow
    /// with the list.
    pub(crate) fn job_of(&self, program: &Program, from: Viewpoint) -> Job {
        let (scope, mut input) = (self.scope(from, &Value::Null), json!({}));
        let ids = || {
            let steps = self.cx.plan.nodes.iter().map(|node| node.reference.as_str());
            steps.filter(|id| !id.contains(':'))
        };
        for keys in &program.reads {
            // With no key at some depth, it may read all that is there.
            let is_read = |depth: usize, key: &str| keys.get(depth).is_none_or(|it| it == key);
            for (name, field) in PROGRAM_ROOTS.into_iter().filter(|(name, _)| is_read(0, name)) {
                if let Some(key) = keys.get(1).filter(|_| field == "input") {
                    input[name][key] = self.run.start.input.with(key)[key].clone();
                    continue;
                }
                let whole = scope.of_workflow(field).unwrap_or_default();
                match keys.get(1).filter(|_| whole.is_object()) {
                    Some(key) => input[name][key] = whole[key].clone(),
                    None => input[name] = whole.into_owned(),
                }
            }
            for (name, prefix) in [("steps", ""), ("previous", PREVIOUS)] {
                for id in ids().filter(|id| is_read(0, name) && is_read(1, id)) {
                    for (key, field) in STEP_FIELDS.into_iter().filter(|(key, _)| is_read(2, key)) {
                        if let Some(value) = scope.field(id, &format!("{prefix}{field}")) {
                            input[name][id][key] = value.into_owned();
                        }
                    }
                }
            }
        }
        Job { language: Language::Jq, source: program.source.clone(), input }
    }
}

/// Besides the steps, what a program is given, each with its field of the run.
const PROGRAM_ROOTS: [(&str, &str); 4] =
    [("trigger", "input"), ("context", "context"), ("item", "item"), ("index", "index")];

struct RunScope<'a> {
    run: &'a Run,
    env: &'a BTreeMap<String, String>,
    is_flow: bool,
    from: Viewpoint,
    args: &'a Value,
    largest: usize,
}

impl RunScope<'_> {
    /// The `item` or the `index` of the nearest `for_each` around the reference that `is_meant`.
    fn of_item(&self, field: &str, is_meant: impl Fn(TaskNo) -> bool) -> Option<Cow<'_, Value>> {
        let is_for_each = |owner: TaskNo| self.run.tasks[owner].kind() == TaskKind::ForEach;
        let mut around = self.run.frames_from(self.from.frame);
        let (owner, number) = around.find(|&(owner, _)| is_for_each(owner) && is_meant(owner))?;
        let index = number.checked_sub(1)?;
        match field {
            "item" => self.run.tasks[owner].spec.input["items"].get(index).map(Cow::Borrowed),
            _ => Some(Cow::Owned(index.into())),
        }
    }

    fn of_step(&self, id: &str, field: &str) -> Option<Cow<'_, Value>> {
        let (run, Viewpoint { frame, undoes }) = (self.run, self.from);
        if let Some(field) = field.strip_prefix(PREVIOUS) {
            return self.of_task(run.previous(frame, id)?, field);
        }
        let number = run.seen_from(frame, id)?;
        let undone = undoes.map(|it| &run.tasks[it]);
        match (field, undone.filter(|it| it.first_attempt == run.tasks[number].first_attempt)) {
            ("item" | "index", _) => self.of_item(field, |owner| owner == number),
            // The attempt that took effect may have been answered late.
            ("output", Some(undone)) => {
                Some(Cow::Borrowed(undone.late_output.as_ref().unwrap_or(&undone.output)))
            }
            _ => self.of_task(number, field),
        }
    }

    fn of_workflow(&self, field: &str) -> Option<Cow<'_, Value>> {
        let (run, start) = (self.run, &self.run.start);
        Some(Cow::Owned(match field {
            "input" => return Some(Cow::Borrowed(&start.input)),
            "output" => return Some(Cow::Borrowed(&run.output)),
            "variables" => return Some(Cow::Borrowed(&run.variables)),
            "args" => return Some(Cow::Borrowed(self.args)),
            "item" | "index" => return self.of_item(field, |_| true),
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
            "output" => return Some(Cow::Borrowed(run.output_of(task))),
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
            id if self.is_flow => self.of_step(id, field),
            reference => self.of_task(self.run.latest(reference)?, field),
        }
    }

    fn field_with(&self, root: &str, field: &str, key: &str) -> Option<Cow<'_, Value>> {
        let run = self.run;
        match (root, field) {
            ("workflow", "input") => Some(Cow::Borrowed(run.start.input.with(key))),
            (reference, "output") if reference != "workflow" && !self.is_flow => {
                Some(Cow::Borrowed(run.output_with(&run.tasks[run.latest(reference)?], key)))
            }
            _ => self.field(root, field),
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
