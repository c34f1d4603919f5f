//! One decision: outcomes and commands go in, the run moves as far as it can, events come out.

use std::borrow::Cow;
use std::collections::BTreeMap;

use convoke_calls::{CallNo, Millis, RunStatus, TaskNo};
use convoke_expr::{Fault, Job};
use convoke_plan::{Limits, Node, Plan, TaskKind};
use serde_json::Value;

use crate::decide::{Effect, StandIn};
use crate::log::Event;
use crate::state::{Hold, Intent, QuestionId, Run, Task, Turn, TurnState, least};

/// A decision's "fuel": it stops after this many events or bytes of data, to bound a commit's size.
const EVENT_FUEL: usize = 10_000;
const BYTE_FUEL: usize = 8 << 20;

/// Everything that a decision reads besides the run and the incoming outcomes and commands.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub plan: &'a Plan,
    pub limits: &'a Limits,
    /// The values of `${workflow.env.NAME}`.
    pub env: &'a BTreeMap<String, String>,
    /// The model of a flow that names none, and its fallbacks.
    pub models: &'a [String],
    pub now: Millis,
    /// Since when workers have been able to report. 0 where the server never stops.
    pub serving_since: Millis,
    /// The size of the run's log so far.
    pub history_bytes: usize,
    pub stand_in: Option<&'a dyn StandIn>,
}

/// A decision changes the run in place, so the run must be reloaded if its events fail to commit.
pub struct Decision<'a> {
    pub(crate) run: &'a mut Run,
    pub(crate) cx: Context<'a>,
    pub(crate) effects: Vec<Effect>,
    events: Vec<Event>,
    bytes: usize,
    before: Before,
}

/// The run's state before the decision, which shows what effects have already been sent.
struct Before {
    status: Option<RunStatus>,
    next_call: CallNo,
    deadline: Option<Millis>,
    asking: Option<TaskNo>,
    question: Option<QuestionId>,
    rising_question: Option<QuestionId>,
    turn: Turn,
}

/// An expression that the decision needs evaluated.
#[derive(Debug)]
pub struct Evaluation {
    pub task: TaskNo,
    pub job: Job,
}

#[derive(Debug, Default)]
pub struct Decided {
    pub events: Vec<Event>,
    /// To be sent only once the events are durable.
    pub effects: Vec<Effect>,
}

impl<'a> Decision<'a> {
    pub fn new(run: &'a mut Run, cx: Context<'a>) -> Self {
        let before = Before {
            status: run.is_started().then_some(run.status),
            next_call: run.next_call,
            deadline: run.next_deadline(),
            asking: run.index.asking.last().copied(),
            question: run.question().map(|(_, question)| question.id),
            rising_question: run.rising_question().map(|question| question.id),
            turn: run.turn,
        };
        // Clocks differ between machines, but a run's own times never go backwards.
        let cx = Context { now: cx.now.max(run.updated), ..cx };
        Self { run, cx, effects: Vec::new(), events: Vec::new(), bytes: 0, before }
    }

    pub fn run(&self) -> &Run {
        self.run
    }

    pub fn plan(&self) -> &Plan {
        self.cx.plan
    }

    pub fn now(&self) -> Millis {
        self.cx.now
    }

    /// Moves the run on until it waits, the fuel is spent, or an expression must be evaluated.
    /// One that is left unanswered is asked for again by the next decision.
    pub fn advance(&mut self) -> Option<Evaluation> {
        if !self.run.is_started() {
            return None;
        }
        self.expire_deadlines();
        while !self.run.tasks.has_missed() {
            let is_running = self.run.status == RunStatus::Running;
            let under_way = self.run.index.under_way.first().copied();
            let Some(task) = least(under_way, self.run.next_ready()) else {
                let has_moved = match self.run.is_undoing() {
                    true => self.move_undos(),
                    false => is_running && (self.close_joins() || self.finish_if_done()),
                };
                if has_moved {
                    continue;
                }
                return None;
            };
            if self.events.len() >= EVENT_FUEL || self.bytes >= BYTE_FUEL {
                return None;
            }
            if let Some(job) = self.attend(task).filter(|_| !self.run.tasks.has_missed()) {
                return Some(Evaluation { task, job });
            }
        }
        None
    }

    pub fn answer(&mut self, task: TaskNo, answer: Result<Value, Fault>) {
        if let Some(node) = self.node(task) {
            self.take_answer(task, &node, answer);
        }
    }

    /// A timer that was set for time `at` has fired. If it fired early, it is set again.
    pub fn timer_fired(&mut self, at: Millis) {
        if self.before.deadline == Some(at) {
            self.before.deadline = None;
        }
    }

    pub fn finish(mut self) -> Decided {
        self.notify_subscribers();
        if self.run.turn != self.before.turn && self.run.turn.state != TurnState::Taking {
            self.emit(Event::Called(None, Intent::UpdateThread));
        }
        if self.run.rising_question().map(|it| it.id) != self.before.rising_question {
            self.emit(Event::Called(None, Intent::RaiseQuestion));
        }
        for task in self.run.finished_mcp_sessions() {
            self.emit(Event::Called(None, Intent::EndMcpSession { task }));
        }
        let (run, before) = (&*self.run, &self.before);
        let mut effects = std::mem::take(&mut self.effects);
        effects.extend(run.calls.range(before.next_call..).map(|(&call, _)| Effect::Call(call)));
        let deadline = run.next_deadline();
        effects.extend(deadline.filter(|_| deadline != before.deadline).map(Effect::Timer));
        effects.extend(run.can_move().then_some(Effect::Continue));
        let changes_summary = |event: &Event| {
            use Event::{Finished, OutputRevised, Paused, Resumed, Started, Undoing};
            matches!(
                event,
                Started(_) | Undoing(_) | Paused | Resumed | Finished { .. } | OutputRevised(_)
            )
        };
        let question = run.question().map(|(_, question)| question.id);
        let asks_otherwise = question != before.question;
        let is_human = |task: TaskNo| run.tasks[task].kind() == TaskKind::Human;
        let changes_inbox = |event: &Event| match event {
            Event::Held(_, Hold::Approval(_)) => true,
            Event::Ruled(_, ruling) => ruling.by.is_some(),
            Event::Held(task, Hold::Person) => run.tasks[*task].kind() != TaskKind::Wait,
            Event::Delegated(_, delegation) => delegation.round > 0,
            Event::Ended(ended) => is_human(ended.task) || run.tasks[ended.task].was_asked_about(),
            _ => false,
        };
        let is_summary_stale = asks_otherwise && !run.messages.is_empty()
            || self.events.iter().any(|it| changes_summary(it) || changes_inbox(it));
        effects.extend(is_summary_stale.then_some(Effect::Summarize));
        let has_finished = self.events.iter().any(|event| matches!(event, Event::Finished { .. }));
        let asks_anew = run.index.asking.last().copied() > before.asking
            || asks_otherwise && question.is_some();
        // Whoever starts a run sees the result of its first decision, and so needs no hint. A
        // parent must be notified even then.
        if (has_finished || asks_anew) && (before.status.is_some() || run.start.parent.is_some()) {
            effects.extend(run.effects_on_other_runs());
        }
        Decided { events: self.events, effects }
    }

    pub(crate) fn emit(&mut self, event: Event) {
        self.run.apply(&event, self.cx.now);
        self.events.push(event);
    }

    pub(crate) fn task(&self, task: TaskNo) -> &Task {
        &self.run.tasks[task]
    }

    pub(crate) fn call(&mut self, task: TaskNo, intent: Intent) {
        self.emit(Event::Called(Some(task), intent));
    }

    pub(crate) fn hold(&mut self, task: TaskNo, hold: Hold) {
        self.emit(Event::Held(task, hold));
    }

    /// Whether an earlier decision made this call, so that it may be under way.
    pub(crate) fn was_sent(&self, call: CallNo) -> bool {
        call < self.before.next_call
    }

    /// Checks data that is about to be stored against the limits, and counts its size as fuel.
    pub(crate) fn check_size(&mut self, what: &str, value: &Value) -> Result<(), String> {
        let bytes = self.bytes + self.cx.limits.check_payload(what, value)?;
        self.cx.limits.check_history(self.cx.history_bytes + bytes)?;
        self.bytes = bytes;
        Ok(())
    }

    /// A task's node. If there is none, this ends the run, since nothing can be decided about the
    /// task.
    pub(crate) fn node(&mut self, task: TaskNo) -> Option<Cow<'a, Node>> {
        let found = self.run.node(self.cx.plan, self.task(task));
        found.map_err(|why| self.abort(RunStatus::Failed, why.to_string(), Some(task))).ok()
    }

    fn attend(&mut self, task: TaskNo) -> Option<Job> {
        let node = self.node(task)?;
        if self.task(task).is_open() {
            return self.proceed(task, &node);
        }
        self.conclude(task, &node);
        None
    }
}

/// Why an expression gave no value.
pub(crate) fn explain(fault: Fault) -> String {
    let (Fault::Error(why) | Fault::Limit(why)) = fault;
    why
}

/// Whether a jq condition holds, by all the values that it gave.
pub(crate) fn holds(all: &Value) -> bool {
    all.as_array().into_iter().flatten().any(|value| !value.is_null() && *value != false)
}
