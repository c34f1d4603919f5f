//! The state of one run, and the questions that can be asked of it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use convoke_calls::{
    BudgetLevel, CallNo, Cause, Millis, RunId, RunStatus, TaskId, TaskNo, TaskStatus,
};
use convoke_plan::{Kind, Node, Plan, Problems, TaskKind};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::state::{
    Definition, FORKED_DEFINITIONS, Hold, Index, Inheritance, JoinProgress, Json, KeptResults,
    OpenSession, PendingCall, Questions, Raise, Recalled, Scheduled, Stage, Start, Task, Tasks,
    Turn, Undos, Usage, empty,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub start: Start,
    /// What it inherited, narrowed by its own rules.
    pub inheritance: Inheritance,
    /// What people have added to its budgets, and to those of the runs under it.
    pub raise: Raise,
    /// The usage of its own calls, by UTC day since the Unix epoch and by model.
    #[serde(with = "super::json::as_pairs")]
    pub spending: BTreeMap<(u64, Option<String>), Usage>,
    pub status: RunStatus,
    pub is_killed: bool,
    pub output: Json,
    pub reason: Option<String>,
    /// The task whose failure ended the run.
    pub culprit: Option<TaskNo>,
    pub variables: Json,
    /// 0 until the run is started.
    pub created: Millis,
    pub updated: Millis,
    pub ended: Option<Millis>,
    /// When it last went on after a pause or an ending.
    pub resumed: Option<Millis>,
    /// How often it has gone on after an ending.
    pub reopenings: u32,
    /// Every attempt, in scheduling order.
    pub tasks: Tasks,
    /// The calls that await an answer.
    pub calls: BTreeMap<CallNo, PendingCall>,
    /// Its A2A history.
    pub messages: Vec<(Millis, Json)>,
    pub turn: Turn,
    #[serde(skip)]
    pub memory: Recalled,
    pub(crate) questions: Questions,
    pub(crate) cause: Option<Cause>,
    /// The number of the parent's last call that gave it an order.
    pub steered: Option<CallNo>,
    /// Each subscriber, with the stage that it was last notified of.
    pub(crate) subscribers: BTreeMap<String, Option<Stage>>,
    pub(crate) next_call: CallNo,
    /// The calls that started a failure workflow.
    pub(crate) compensations: Vec<CallNo>,
    pub(crate) watchers: BTreeSet<TaskId>,
    /// The ids of the follow-up messages that it has taken.
    pub(crate) taken_messages: BTreeSet<String>,
    /// Each is an actor, and the digest of an approval that it was shown.
    pub(crate) shown_approvals: BTreeSet<(String, String)>,
    pub(crate) skips: BTreeMap<String, Json>,
    /// The results that a fork keeps, and has yet to reach.
    pub(crate) kept: KeptResults,
    /// By reference, the generation that a delegation starts from after a rewind.
    pub(crate) generations: BTreeMap<String, u32>,
    /// By their keys.
    pub(crate) mcp_sessions: BTreeMap<String, OpenSession>,
    pub(crate) undos: Undos,
    pub(crate) index: Index,
    #[serde(skip)]
    pub(crate) join_progress: JoinProgress,
}

impl Run {
    /// A run whose log is still empty.
    pub fn new(id: RunId) -> Self {
        Self {
            id,
            start: Start::default(),
            status: RunStatus::Running,
            output: empty(),
            reason: None,
            culprit: None,
            variables: empty(),
            created: 0,
            updated: 0,
            ended: None,
            resumed: None,
            reopenings: 0,
            tasks: Tasks::default(),
            calls: BTreeMap::new(),
            inheritance: Inheritance::default(),
            raise: Raise::default(),
            spending: BTreeMap::new(),
            is_killed: false,
            messages: Vec::new(),
            turn: Turn::default(),
            memory: Recalled::default(),
            questions: Questions::default(),
            cause: None,
            steered: None,
            subscribers: BTreeMap::new(),
            next_call: 0,
            compensations: Vec::new(),
            watchers: BTreeSet::new(),
            taken_messages: BTreeSet::new(),
            shown_approvals: BTreeSet::new(),
            skips: BTreeMap::new(),
            kept: KeptResults::new(),
            generations: BTreeMap::new(),
            mcp_sessions: BTreeMap::new(),
            undos: Undos::default(),
            index: Index::default(),
            join_progress: JoinProgress::default(),
        }
    }

    pub fn is_started(&self) -> bool {
        !self.start.name.is_empty()
    }

    /// Whether a message with this id has answered one of its questions.
    pub fn has_taken(&self, message_id: &str) -> bool {
        self.taken_messages.contains(message_id)
    }

    /// It grows with every call, and so orders what a run tells another.
    pub fn calls_made(&self) -> CallNo {
        self.next_call
    }

    /// `None` while it is open, and if it completed.
    pub fn outcome(&self) -> Option<Cause> {
        self.cause.or(match self.status {
            RunStatus::Running | RunStatus::Paused | RunStatus::Completed => None,
            RunStatus::Failed => Some(Cause::Failed),
            RunStatus::TimedOut => Some(Cause::TimedOut),
            RunStatus::Terminated => Some(Cause::Cancelled),
        })
    }

    /// Whether a cancel or a kill ended it, and no task of its own.
    pub fn was_stopped(&self) -> bool {
        self.is_killed || self.status == RunStatus::Terminated && self.culprit.is_none()
    }

    /// The outermost of the budgets that its failed tasks met.
    pub fn spent_budget(&self) -> Option<BudgetLevel> {
        self.failures().filter_map(|task| self.tasks[task].spent_budget).min()
    }

    pub fn task_id(&self, task: TaskNo) -> TaskId {
        TaskId { run: self.id, task }
    }

    pub fn open_tasks(&self) -> impl Iterator<Item = (TaskNo, &Task)> {
        self.index.open.iter().map(|&number| (number, &self.tasks[number]))
    }

    /// The tasks that wait for a person's answer, whether the caller's or another's.
    pub fn asking(&self) -> impl Iterator<Item = (TaskNo, &Task)> {
        self.index.asking.iter().map(|&number| (number, &self.tasks[number]))
    }

    /// The attempts that a user sees: all but those dropped by a rewind or by `keepLastN`.
    pub fn shown_tasks(&self) -> impl Iterator<Item = (TaskNo, &Task)> {
        self.tasks.iter().enumerate().filter(|(_, task)| {
            let is_forgotten = |(owner, pass): (&Task, usize)| {
                owner.passes.as_ref().is_some_and(|passes| pass <= passes.forgotten)
            };
            !task.dropped && !self.frames(task).any(is_forgotten)
        })
    }

    /// The reference with one `__n` for each loop or for_each around the task, outermost first.
    pub fn full_reference(&self, task: &Task) -> String {
        self.reference_of(&task.spec)
    }

    pub(crate) fn reference_of(&self, spec: &Scheduled) -> String {
        let is_numbered = |(owner, _): &(TaskNo, _)| {
            let kind = self.tasks[*owner].kind();
            !matches!(kind, TaskKind::Parallel | TaskKind::Quorum) && !kind.is_lane()
        };
        let numbered = self.frames_from(spec.frame).filter(is_numbered);
        let suffix = numbered.fold(String::new(), |inner, (_, n)| format!("__{n}{inner}"));
        format!("{}{suffix}", spec.reference)
    }

    /// The scope that `task` is a member of.
    pub(crate) fn scope_of(&self, task: &Task) -> Option<TaskNo> {
        task.spec.holder().filter(|&owner| self.tasks[owner].is_scope())
    }

    /// Whether it ended badly, and no retry or `on_error` has dealt with that.
    pub(crate) fn is_failure(&self, task: &Task) -> bool {
        let is_handled = |(owner, _): (&Task, _)| owner.is_scope() && owner.status.is_successful();
        task.stands_failed() && !task.is_in_undo && !self.frames(task).any(is_handled)
    }

    /// The attempts that `task` is a retry of, newest first.
    pub(crate) fn earlier_attempts(&self, task: &Task) -> impl Iterator<Item = &Task> + use<'_> {
        let before = |task: &Task| task.spec.retry_of.map(|earlier| &self.tasks[earlier]);
        std::iter::successors(before(task), move |task| before(task))
    }

    /// `task` and the attempts before it, newest first, except cancelled ones, which say nothing
    /// of whether the work can succeed.
    pub(crate) fn uncancelled_attempts<'a>(
        &'a self,
        task: &'a Task,
    ) -> impl Iterator<Item = &'a Task> {
        let attempts = [task].into_iter().chain(self.earlier_attempts(task));
        attempts.filter(|it| it.status != TaskStatus::Canceled)
    }

    /// The tasks for which `is_failure` holds, in order.
    pub(crate) fn failures(&self) -> impl Iterator<Item = TaskNo> {
        self.index.failed.iter().copied().filter(|&task| self.is_failure(&self.tasks[task]))
    }

    /// The definition of a task that was made at run time.
    pub fn definition_of<'a>(&'a self, task: &'a Task) -> Option<&'a Value> {
        match task.spec.definition.as_ref()? {
            Definition::Whole(definition) => Some(definition),
            &Definition::Forked(fork, place) => {
                self.tasks.get(fork)?.spec.input[FORKED_DEFINITIONS].get(place)
            }
        }
    }

    /// The plan's node for a task, or the one compiled from the definition it was given at run time.
    pub fn node<'p>(&self, plan: &'p Plan, task: &Task) -> Result<Cow<'p, Node>, Problems> {
        if let Some(definition) = self.definition_of(task) {
            return plan.dynamic_node(definition).map(Cow::Owned);
        }
        if task.kind() == TaskKind::UndoChild {
            return Ok(Cow::Owned(Node::bare(&task.spec.reference, Kind::UndoChild)));
        }
        let missing =
            || convoke_plan::Problem::new(&task.spec.reference, "is not in the definition");
        let written = plan.find(&task.spec.reference).map(|id| &plan.nodes[id]);
        Ok(Cow::Borrowed(written.or_else(|| self.member_node(plan, task)).ok_or_else(missing)?))
    }

    /// The same for every attempt of a task, and for no other task.
    pub fn idempotency_key(&self, task: &Task) -> String {
        self.task_id(task.first_attempt).to_string()
    }

    /// The A2A message id of a delegation. A child run's id derives from it too.
    pub fn message_id(&self, task: &Task) -> String {
        let delegation = task.delegation.as_deref();
        let key = delegation.and_then(|delegation| delegation.key.clone());
        let base = key.unwrap_or_else(|| format!("a2a-{}", self.idempotency_key(task)));
        let first = match delegation.map_or(0, |delegation| delegation.generation) {
            0 => base,
            generation => format!("{base}~{generation}"),
        };
        match delegation.map_or(0, |delegation| delegation.round) {
            0 => first,
            round => format!("{first}:answer{round}"),
        }
    }

    /// The pending calls of every attempt of one task.
    pub(crate) fn calls_of_attempts(
        &self,
        first_attempt: TaskNo,
    ) -> impl Iterator<Item = (CallNo, &PendingCall)> {
        let is_its = move |task: TaskNo| self.tasks[task].first_attempt == first_attempt;
        let calls = self.calls.iter().map(|(&number, call)| (number, call));
        calls.filter(move |(_, call)| call.task.is_some_and(is_its))
    }

    /// The call that `task` waits for.
    pub(crate) fn awaited_call(&self, task: TaskNo) -> Option<(CallNo, &PendingCall)> {
        let Hold::Call(number) = self.tasks[task].hold else { return None };
        Some((number, self.calls.get(&number)?))
    }
}
