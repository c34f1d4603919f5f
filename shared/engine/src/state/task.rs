//! The state of one attempt.

use std::collections::BTreeSet;

use convoke_calls::{BudgetLevel, CallNo, Cause, Millis, TaskNo, TaskStatus};
use convoke_plan::models::canonical_provider;
use convoke_plan::sdk::WorkerTerms;
use convoke_plan::{Form, Payment, TaskKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::state::{Delegation, Json, KeptPasses, Ruling, Scheduled, Usage, empty};

/// The input that holds the list which a loop iterates over.
pub(crate) const ITEMS: &str = "_items";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub spec: Scheduled,
    pub status: TaskStatus,
    pub output: Json,
    pub reason: Option<String>,
    pub hold: Hold,
    /// The task's first attempt, which all of its attempts take their identity from.
    pub first_attempt: TaskNo,
    pub retry_count: u32,
    pub retried: bool,
    /// A restart or rerun took it out of the run.
    pub dropped: bool,
    pub scheduled: Millis,
    pub started: Option<Millis>,
    pub updated: Millis,
    pub ended: Option<Millis>,
    pub poll_count: u32,
    pub worker_id: Option<String>,
    pub domain: Option<String>,
    pub callback: Millis,
    pub logs: Vec<LogLine>,
    pub late_output: Option<Json>,
    pub delegation: Option<Box<Delegation>>,
    /// The usage of its calls, if it made one that is paid or in doubt.
    pub usage: Option<Usage>,
    /// How often it was opened again after it had ended.
    pub reopenings: u32,
    /// The run's `reopenings` when it was scheduled.
    pub run_reopenings: u32,
    /// Its next call waits, for room or for a yes, as `reason` says. Its timeouts do not run.
    pub is_deferred: bool,
    /// It is an undo, or a member of one.
    pub is_in_undo: bool,
    /// An undo of it has begun. This is set on the first attempt.
    pub is_undone: bool,
    /// The nearest item of a `for_each` around it.
    pub(crate) item: Option<TaskNo>,
    pub(crate) meets_condition: bool,
    pub(crate) edits: Option<Box<Edits>>,
    pub(crate) deferred_at: Millis,
    /// When it was last found that no worker had taken it.
    pub(crate) unpolled_at: Option<Millis>,
    pub(crate) worker_terms: Option<Box<WorkerTerms>>,
    /// A worker took it, and has not said what came of it. This outlasts a cancel or a timeout. It
    /// is set only in a flow, since Conductor drops a late report.
    pub(crate) awaits_report: bool,
    /// Its worker's time is not up before this.
    pub(crate) extended_to: Millis,
    pub(crate) was_busy: bool,
    pub(crate) spent_budget: Option<BudgetLevel>,
    pub(crate) is_reused: bool,
    pub(crate) kept_passes: Option<KeptPasses>,
    pub succeeded_late: bool,
    /// It made a call of its own, or was offered to workers.
    pub(crate) has_called: bool,
    /// It was cancelled while hooks checked its answer, which is still its output.
    pub has_unchecked_answer: bool,
    /// The call that it was waiting for when it ended, which may still be under way.
    pub(crate) abandoned_call: Option<CallNo>,
    /// What it waited for when its call was held back.
    pub(crate) held_back: Option<Hold>,
    pub(crate) cause: Option<Cause>,
    pub(crate) rulings: Vec<(Millis, Ruling)>,
    /// It has its result, and waits only for hooks.
    pub(crate) is_withheld: bool,
    /// The task that had this reference before it, in an earlier attempt or pass.
    pub(crate) follows: Option<TaskNo>,
    pub(crate) admitted: bool,
    pub(crate) retry_after: Option<Millis>,
    /// When the first attempt was due to begin, or the run was last resumed if that is later.
    pub(crate) activated: Millis,
    pub(crate) passes: Option<Box<Passes>>,
    /// How many tasks the run had when this one ended, and when it was passed. A rewind uses these
    /// to tell which of the two came after the point that it goes back to.
    pub task_count_at_end: Option<usize>,
    pub(crate) task_count_at_passing: Option<usize>,
    /// Its entry in the run's timers.
    pub(crate) deadline: Option<Millis>,
}

/// The one thing that an open task waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    /// Nothing: the engine can advance the task.
    Nothing,
    Alarm(Millis),
    Call(CallNo),
    /// A report from a worker, or from whatever completes an `asyncComplete` task.
    Update,
    /// An answer to a HUMAN task or an untimed WAIT.
    Person,
    /// A yes or no, until this time.
    Approval(Option<Millis>),
    /// The tasks that a join waits for.
    Members,
    /// The result that a child run will send.
    Child,
    /// The call of an earlier, cancelled attempt, whose answer this attempt can reuse.
    /// It waits no longer than until this time.
    EarlierCall(Option<Millis>),
}

/// The progress of a loop or a scope.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Passes {
    pub current: usize,
    /// The tasks of the current pass.
    pub members: Vec<TaskNo>,
    /// The tasks of every pass, dropped ones included.
    pub all_members: Vec<TaskNo>,
    /// How many members have yet to end and have their successors scheduled. At 0 the pass is over.
    pub unpassed: usize,
    pub is_recorded: bool,
    /// Passes up to this one are no longer shown.
    pub forgotten: usize,
    /// For a fan-out: how many of the lanes that are passed succeeded, and how many failed.
    pub succeeded: usize,
    pub failed: usize,
    /// The lanes that had ended badly when it was reopened. They go on as room comes free.
    pub stopped: BTreeSet<TaskNo>,
    /// The loop's output was loaded without its earlier passes.
    pub are_left_out: bool,
}

/// The arguments that approvers have changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edits {
    pub arguments: Value,
    /// The place of the ruling that made the last change. Those before it were on other arguments.
    pub ruling: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogLine {
    pub at: Millis,
    pub text: String,
}

impl Task {
    pub(crate) fn new(number: TaskNo, spec: Scheduled, earlier: Option<&Self>, at: Millis) -> Self {
        let due = at + spec.delay;
        Self {
            status: TaskStatus::Scheduled,
            output: empty(),
            reason: None,
            hold: if spec.delay > 0 { Hold::Alarm(due) } else { Hold::Nothing },
            first_attempt: earlier.map_or(number, |task| task.first_attempt),
            retry_count: earlier.map_or(0, |task| task.retry_count + 1),
            retried: false,
            dropped: false,
            scheduled: at,
            started: None,
            updated: at,
            ended: None,
            poll_count: 0,
            worker_id: None,
            domain: None,
            callback: spec.delay,
            logs: Vec::new(),
            late_output: None,
            delegation: None,
            usage: None,
            reopenings: 0,
            run_reopenings: 0,
            is_deferred: false,
            is_in_undo: false,
            is_undone: false,
            item: None,
            meets_condition: earlier.is_some_and(|task| task.meets_condition),
            edits: (earlier.filter(|task| task.spec.input == spec.input))
                .and_then(|task| Some(Box::new(Edits { ruling: 0, ..*task.edits.clone()? }))),
            deferred_at: 0,
            unpolled_at: None,
            worker_terms: None,
            awaits_report: false,
            extended_to: 0,
            was_busy: false,
            spent_budget: None,
            is_reused: false,
            kept_passes: None,
            succeeded_late: false,
            has_called: false,
            has_unchecked_answer: false,
            abandoned_call: None,
            held_back: None,
            cause: None,
            rulings: Vec::new(),
            is_withheld: false,
            follows: None,
            admitted: false,
            retry_after: None,
            activated: earlier.map_or(due, |task| task.activated),
            passes: None,
            task_count_at_end: None,
            task_count_at_passing: None,
            deadline: None,
            spec,
        }
    }

    /// The newest of the tasks that this loop, agent or parallel step holds.
    pub fn last_member(&self) -> Option<TaskNo> {
        self.passes.as_ref()?.members.last().copied()
    }

    pub fn kind(&self) -> TaskKind {
        self.spec.kind
    }

    /// Conductor's `taskType`, which for a worker's task is its name. It is for display only.
    pub fn type_name(&self) -> &str {
        if self.kind() == TaskKind::Simple { &self.spec.name } else { self.kind().name() }
    }

    /// The model as `provider/name`, if this is a model call. The price does not go by it, but is
    /// looked up from the request that is sent.
    pub fn model(&self) -> Option<String> {
        let input = &self.spec.input;
        let name =
            input["model"].as_str().filter(|_| self.kind().traits().payment == Payment::ByToken)?;
        Some(match input["llmProvider"].as_str() {
            Some(provider) => format!("{}/{name}", canonical_provider(provider)),
            None => name.to_owned(),
        })
    }

    /// Why the task did not succeed. `None` while it is open, and if it succeeded. A failure that
    /// the run tolerated still has its cause.
    pub fn outcome(&self) -> Option<Cause> {
        self.cause.or(match self.status {
            TaskStatus::Canceled => Some(Cause::Cancelled),
            TaskStatus::TimedOut => Some(Cause::TimedOut),
            status => status.is_bad().then_some(Cause::Failed),
        })
    }

    pub fn is_open(&self) -> bool {
        !self.status.is_final()
    }

    /// Whether a pause keeps the call that it waits for from being made.
    pub fn is_held_back(&self) -> bool {
        self.held_back == Some(self.hold)
    }

    /// Whether it ended badly, and is still its task's last attempt.
    pub(crate) fn stands_failed(&self) -> bool {
        self.status.is_bad() && !self.retried && !self.dropped
    }

    /// Whether it is a scope that has begun.
    pub(crate) fn is_scope(&self) -> bool {
        self.passes.is_some() && self.kind().form() == Form::Scope
    }

    pub fn why(&self) -> &str {
        self.reason.as_deref().unwrap_or("it gave no reason")
    }

    pub(crate) fn is_passed(&self) -> bool {
        self.task_count_at_passing.is_some()
    }

    /// The pass that it belongs to or, for a loop, is making; 0 outside loops.
    pub fn iteration(&self) -> usize {
        let own = self.passes.as_ref().map(|passes| passes.current);
        own.or(self.spec.frame.map(|frame| frame.pass)).unwrap_or(0)
    }
}
