//! What a worker is to do for one of a run's calls, copied out of the run.

use std::time::Duration;

use convoke_engine::{
    CallNo, Intent, Json, McpUse, Millis, Namespace, Order, PendingCall, Question, QuestionId, Run,
    RunId, TaskId, TaskNo, failure_run_id,
};
use convoke_plan::{CallKind, Plan, TaskKind, names_local_agent};

use super::child_job::{ChildJob, failure_request};
use super::notices::Notice;
use super::outside::{Origin, OutsideCall, Streamed};
use super::webhooks;
use crate::launch::{Lineage, StartRequest};
use crate::limits::{HOLD_LIFE, Payer, Permit};
use crate::stores::Route;

/// A poll or a cancel that hangs must not hold up its round.
const LONGEST_POLL: Duration = Duration::from_secs(30);

pub(super) enum Job {
    Claimed(Box<ClaimedCall>),
    Repeatable(Box<Repeatable>),
}

/// A task's call that must not be made twice.
pub(super) struct ClaimedCall {
    pub call: Box<OutsideCall>,
    pub mcp: Option<McpUse>,
    /// `None` if its kind is free.
    pub payer: Option<Payer>,
    /// It only reads, so it takes no claim, and nothing about it is in doubt after a crash.
    pub is_harmless: bool,
}

pub(super) enum Repeatable {
    EndMcpSession(Box<OutsideCall>, McpUse),
    /// Wait for room under the TaskDef's limits.
    Admit(Option<Permit>),
    Poll(Poll),
    /// Work that is done again until it has a result.
    Await(Work),
    /// Cancel a remote task, with a few more tries after a transient fault.
    Cancel(Work),
    Once(Work),
}

pub(super) struct Poll {
    pub work: Work,
    pub first: Millis,
    pub every: Millis,
    pub permit: Option<Permit>,
    /// The remote task as the run knows it, or `None` if any answer must be reported.
    pub known: Option<Json>,
}

pub(super) enum Work {
    Outside(Box<OutsideCall>),
    Within(Namespace, Box<Internal>),
    /// What was asked for no longer needs doing.
    Nothing,
}

/// Work on this deployment's own runs and documents.
pub(super) enum Internal {
    Child(ChildJob),
    LocalAgent(ChildJob),
    Detached(ChildJob),
    Compensate { id: RunId, request: StartRequest, lineage: Lineage },
    Steer { child: RunId, parent: RunId, order: Order, call: CallNo },
    Push { run: RunId, subscriber: String },
    Notify(Notice),
    Release { name: String, holder: TaskId },
    FindWorker(Vec<String>),
    ReopenParent(RunId),
    UpdateThread(RunId),
    RaiseQuestion { to: TaskId, version: CallNo, question: Option<Question> },
    PassAnswer { to: QuestionId, answer: Json },
    UndoChild { child: Option<RunId>, asker: TaskId, repeats: bool },
}

impl Work {
    pub fn within(run: &Run, internal: Internal) -> Self {
        Self::Within(run.namespace().clone(), Box::new(internal))
    }
}

impl Job {
    /// `None` for an offer, which workers poll for.
    pub fn of(
        run: &Run,
        plan: &Plan,
        number: CallNo,
        time_left: Duration,
        payer: impl Fn(TaskNo) -> Option<Payer>,
    ) -> Option<Self> {
        let call = run.calls.get(&number)?;
        let work = |task, longest| task_work(run, plan, task, number, call, time_left.min(longest));
        let once = |internal| Repeatable::Once(Work::within(run, internal));
        let claimed = |task, call| {
            let (mcp, payer) = (run.mcp_use(task), payer(task));
            let is_harmless = run.tasks[task].kind() == TaskKind::Call(CallKind::AgentCard);
            Some(Self::Claimed(Box::new(ClaimedCall { call, mcp, payer, is_harmless })))
        };
        let repeatable = match &call.intent {
            Intent::Offer => return None,
            Intent::Admit => Repeatable::Admit(permit(run, plan, call.task?, 0)),
            Intent::Release => {
                let name = run.namespace().qualify(&run.tasks[call.task?].spec.name);
                once(Internal::Release { name, holder: run.task_id(call.task?) })
            }
            Intent::Perform | Intent::Send | Intent::RetryChild => {
                match work(call.task?, Duration::MAX) {
                    Work::Outside(outside) => return claimed(call.task?, outside),
                    internal => Repeatable::Once(internal),
                }
            }
            // The claim may hold a reply, and pricing that reply needs the original call.
            Intent::Collect => match work(call.task?, Duration::MAX) {
                Work::Outside(outside) => return claimed(call.task?, outside),
                Work::Within(..) | Work::Nothing => Repeatable::Once(Work::Nothing),
            },
            &Intent::Poll { first, every } => {
                let task = &run.tasks[call.task?];
                let is_failing = task.delegation.as_ref().is_some_and(|it| it.poll_failures > 0);
                let known = (!is_failing).then(|| task.output.clone());
                let permit = permit(run, plan, call.task?, every);
                Repeatable::Poll(Poll {
                    work: work(call.task?, LONGEST_POLL),
                    first,
                    every,
                    permit,
                    known,
                })
            }
            Intent::Cancel => Repeatable::Cancel(work(call.task?, LONGEST_POLL)),
            &Intent::EndMcpSession { task } => match (work(task, Duration::MAX), run.mcp_use(task))
            {
                // A retry of the run may have come first, and gone on with the session.
                (Work::Outside(call), Some(used)) if !run.has_open_mcp_session(&used.key) => {
                    Repeatable::EndMcpSession(call, used)
                }
                _ => Repeatable::Once(Work::Nothing),
            },
            Intent::UndoChild => {
                let (asker, task) = (run.task_id(call.task?), &run.tasks[call.task?]);
                let (child, repeats) = (run.child_to_undo(task), task.spec.input["again"] == true);
                Repeatable::Await(Work::within(run, Internal::UndoChild { child, asker, repeats }))
            }
            &Intent::FindWorker { task } => {
                once(Internal::FindWorker(Route::of(run, task).queues().collect()))
            }
            Intent::ReopenParent => once(Internal::ReopenParent(run.id)),
            Intent::UpdateThread => once(Internal::UpdateThread(run.id)),
            Intent::RaiseQuestion => once(Internal::RaiseQuestion {
                to: run.start.parent?,
                version: run.calls_made(),
                question: run.rising_question(),
            }),
            Intent::PassAnswer { to, answer } => {
                once(Internal::PassAnswer { to: *to, answer: answer.clone() })
            }
            &Intent::Consult { hook } => {
                Repeatable::Once(webhooks::consultation(run, plan, call.task?, hook, number))
            }
            &Intent::Steer { task, order } => {
                // Skip a pause whose task has ended, since no resume would follow it.
                let is_stale = order == Order::Pause && !run.tasks[task].is_open();
                match run.tasks[task].followed_run().filter(|_| !is_stale) {
                    Some(child) => {
                        once(Internal::Steer { child, parent: run.id, order, call: number })
                    }
                    None => Repeatable::Once(Work::Nothing),
                }
            }
            Intent::Deliver { to, .. } => Repeatable::Once(webhooks::delivery(run, plan, to)),
            Intent::Compensate { name, version } => once(Internal::Compensate {
                id: failure_run_id(run.id, number),
                request: failure_request(run, plan, name, *version),
                lineage: Lineage::of_failure_workflow(run),
            }),
        };
        Some(Self::Repeatable(Box::new(repeatable)))
    }
}

fn task_work(
    run: &Run,
    plan: &Plan,
    number: TaskNo,
    call_number: CallNo,
    call: &PendingCall,
    time_left: Duration,
) -> Work {
    let task = &run.tasks[number];
    let child = || ChildJob::of(run, plan, number, call_number, call);
    // A2A has no retry, and its cancel could arrive after one. An open task's cancel goes over A2A,
    // since the task may adopt the reply.
    let is_order =
        call.intent == Intent::RetryChild || call.intent == Intent::Cancel && !task.is_open();
    match task.kind() {
        TaskKind::SubWorkflow => Work::within(run, Internal::Child(child())),
        TaskKind::StartWorkflow => Work::within(run, Internal::Detached(child())),
        TaskKind::Call(CallKind::Agent | CallKind::CancelAgent)
            if names_local_agent(&task.spec.input) =>
        {
            Work::within(run, Internal::LocalAgent(child()))
        }
        TaskKind::Call(CallKind::Agent) if is_order && task.followed_run().is_some() => {
            Work::within(run, Internal::LocalAgent(child()))
        }
        _ => {
            let origin = Origin {
                task: run.task_id(number),
                namespace: run.namespace().clone(),
                idempotency_key: run.key_of_call(task),
                started: task.started.unwrap_or(task.scheduled),
                trace: run.trace_under(Some(number)),
                time_left,
            };
            Work::Outside(Box::new(OutsideCall {
                draft: run.draft(plan, task, &call.intent),
                streamed: Streamed::of(run, plan, number, call_number),
                origin,
            }))
        }
    }
}

fn permit(run: &Run, plan: &Plan, task: TaskNo, between_polls: Millis) -> Option<Permit> {
    let node = run.node(plan, &run.tasks[task]).ok()?;
    let name = run.namespace().qualify(&node.name);
    Permit::of(&name, run.task_id(task), &node.policy, HOLD_LIFE + between_polls)
}
