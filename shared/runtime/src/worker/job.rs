//! What a worker needs to know of a call, copied out of the run.

use std::collections::BTreeMap;
use std::time::Duration;

use convoke_engine::{
    Call, CallNo, Json, Millis, Order, Run, RunId, Step, TaskId, TaskNo, chat_history,
    continued_exchanges, failure_run_id,
};
use convoke_expr::SecretSite;
use convoke_plan::{CallKind, Kind, Node, Plan, names_local_agent};
use serde_json::{Value, json};

use super::notices::Notice;
use super::webhooks;
use crate::base::qualified;
use crate::launch::{Lineage, StartRequest};
use crate::limits::Permit;
use crate::ports::{Action, Request};
use crate::views::RunView;

/// Longer than any one call, or any round of polls.
const PERMIT_LIFE: Millis = 20 * 60_000;

pub(super) struct Job {
    pub namespace: String,
    pub step: Step,
    pub since: Millis,
    pub task: Option<TaskNo>,
    pub work: Work,
    pub permit: Option<Permit>,
    /// The remote task as the run knows it, or `None` if any answer must be reported.
    pub known: Option<Json>,
}

pub(super) enum Work {
    Outside {
        request: Box<Request>,
        secrets: Vec<SecretSite>,
    },
    Child(ChildJob),
    LocalAgent(ChildJob),
    Detached(ChildJob),
    Compensate {
        id: RunId,
        request: Box<StartRequest>,
        lineage: Lineage,
    },
    Steer {
        child: RunId,
        parent: RunId,
        order: Order,
        call: CallNo,
    },
    Push {
        run: RunId,
        subscriber: String,
    },
    Notify(Box<Notice>),
    Release {
        name: String,
        holder: TaskId,
    },
    /// Nothing is to be called, though a claim may hold an outcome.
    Nothing,
    ReopenParent(RunId),
    Impossible(String),
}

/// A call that starts or follows another run of this deployment.
pub(super) struct ChildJob {
    pub call: CallNo,
    pub step: Step,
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
    /// The child's definition, if the task's own holds it.
    pub definition: Option<Value>,
    /// Whether the task was written in a definition, rather than made from data.
    pub is_written: bool,
    pub correlation_id: Option<String>,
    pub task_to_domain: BTreeMap<String, String>,
    pub lineage: Lineage,
}

impl Job {
    pub fn of(run: &Run, plan: &Plan, number: CallNo, time_left: Duration) -> Option<Self> {
        let call = run.calls.get(&number).filter(|call| call.step != Step::Offer)?;
        let job = |work| Self {
            namespace: run.namespace().to_owned(),
            step: call.step.clone(),
            since: call.since,
            task: call.task,
            work,
            permit: None,
            known: None,
        };
        match &call.step {
            Step::Compensate { name, version } => {
                let request = Box::new(failure_request(run, plan, name, *version));
                let (id, lineage) =
                    (failure_run_id(run.id, number), Lineage::of_failure_workflow(run));
                return Some(job(Work::Compensate { id, request, lineage }));
            }
            &Step::Steer { task, order } => {
                let steer = |child| Work::Steer { child, parent: run.id, order, call: number };
                // No resume follows a pause once its task has ended.
                let is_stale = order == Order::Pause && !run.tasks[task].is_open();
                let child = run.tasks[task].followed_run().filter(|_| !is_stale);
                return Some(job(child.map_or(Work::Nothing, steer)));
            }
            Step::Deliver { to, .. } => return Some(job(webhooks::delivery(run, plan, to))),
            &Step::Consult { hook } => {
                return Some(job(webhooks::consultation(run, plan, call.task?, hook, number)));
            }
            Step::Collect => return Some(job(Work::Nothing)),
            Step::ReopenParent => return Some(job(Work::ReopenParent(run.id))),
            _ => {}
        }
        let (id, task) = call.task.map(|task| (run.task_id(task), &run.tasks[task]))?;
        if call.step == Step::Release {
            return Some(job(Work::Release {
                name: qualified(run.namespace(), &task.spec.name),
                holder: id,
            }));
        }
        let node = match run.node(plan, task) {
            Ok(node) => node,
            Err(why) => return Some(job(Work::Impossible(why.to_string()))),
        };
        let is_local = task.delegation.as_ref().is_some_and(|delegation| delegation.is_local);
        let child_job = || ChildJob::of(run, plan, id, &node, number, call);
        let outside = |kind| outside(run, plan, id, &node, kind, &call.step, time_left);
        let work = match &node.kind {
            Kind::SubWorkflow(_) => Work::Child(child_job()),
            Kind::StartWorkflow => Work::Detached(child_job()),
            Kind::Call(CallKind::Agent) if is_local => Work::LocalAgent(child_job()),
            Kind::Call(CallKind::CancelAgent) if names_local_agent(&task.spec.input) => {
                Work::LocalAgent(child_job())
            }
            Kind::Call(kind) => outside(*kind),
            Kind::Event { .. } => outside(CallKind::Event),
            _ => Work::Impossible(format!("a {} task makes no call", task.spec.type_name)),
        };
        let between_polls = if let Step::Poll { every, .. } = call.step { every } else { 0 };
        let is_failing = task.delegation.as_ref().is_some_and(|d| d.poll_failures > 0);
        Some(Self {
            permit: Permit::of(
                &qualified(run.namespace(), &node.name),
                id,
                &node.policy,
                PERMIT_LIFE + between_polls,
            ),
            known: (!is_failing).then(|| task.output.clone()),
            ..job(work)
        })
    }
}

fn outside(
    run: &Run,
    plan: &Plan,
    id: TaskId,
    node: &Node,
    kind: CallKind,
    step: &Step,
    time_left: Duration,
) -> Work {
    let task = &run.tasks[id.task];
    let remote = task.delegation.as_ref().and_then(|delegation| delegation.remote.clone());
    let action = match (step, remote) {
        (Step::Send, _) => Action::Send { message_id: run.message_id(task) },
        (Step::Poll { .. }, Some(remote)) => Action::Poll { remote },
        (Step::Cancel, Some(remote)) => Action::Cancel { remote },
        (Step::Poll { .. } | Step::Cancel, None) => {
            return Work::Impossible("no remote task was recorded".to_owned());
        }
        _ => Action::Perform,
    };
    let is_chat = kind == CallKind::ChatComplete && *step == Step::Perform;
    let request = Box::new(Request {
        kind,
        action,
        input: match kind {
            CallKind::Model => run.model_request(plan, task),
            _ => (*task.spec.input).clone(),
        },
        metadata: node.source["metadata"].clone(),
        continued: if is_chat { continued_exchanges(run, task) } else { Vec::new() },
        history: if is_chat { chat_history(run, task) } else { Vec::new() },
        task: id,
        namespace: String::new(),
        idempotency_key: run.idempotency_key(task),
        started: task.started.unwrap_or(task.scheduled),
        trace: run.trace_under(Some(id.task)),
        time_left,
        reply_limit: 0,
    });
    Work::Outside { request, secrets: task.spec.secrets.clone() }
}

impl ChildJob {
    fn of(run: &Run, plan: &Plan, id: TaskId, node: &Node, number: CallNo, call: &Call) -> Self {
        let task = &run.tasks[id.task];
        let delegation = task.delegation.as_deref();
        let param = &node.source["subWorkflowParam"];
        Self {
            call: number,
            step: call.step.clone(),
            since: call.since,
            task: id,
            derived_id: run.unkeyed_child(task),
            kills: run.is_killed,
            input: task.spec.input.clone(),
            started: task.started.unwrap_or(task.scheduled),
            message_id: run.message_id(task),
            is_keyed: delegation.is_some_and(|delegation| delegation.key.is_some()),
            remote: delegation.and_then(|delegation| delegation.remote.as_ref()?.parse().ok()),
            definition: Some(&param["workflowDefinition"]).filter(|d| d.is_object()).cloned(),
            is_written: task.spec.role.is_some() || plan.find(&node.reference).is_some(),
            correlation_id: run.start.correlation_id.clone(),
            task_to_domain: run.start.task_to_domain.clone(),
            lineage: Lineage::under(run, plan, id.task),
        }
    }
}

fn failure_request(run: &Run, plan: &Plan, name: &str, version: Option<u32>) -> StartRequest {
    let mut input = run.start.input.as_object().cloned().unwrap_or_default();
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
        input,
        correlation_id: run.start.correlation_id.clone(),
        task_to_domain: run.start.task_to_domain.clone(),
        ..StartRequest::default()
    }
}
