//! Effects: the messages and writes that a run is "owed" after a commit. They can all be derived
//! from its state, so a lost message can be sent again.

use convoke_calls::{CallNo, Millis, RunStatus, TaskId};
use convoke_plan::Payment;

use crate::state::{Hold, Intent, PendingCall, Run, Task};

/// The longest that one call goes on polling or waiting before it reports. That bounds the life of
/// a duplicate message, and costs one commit a minute.
pub const ROUND: Millis = 60_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Have this call made, or offered to workers.
    Call(CallNo),
    /// This call was answered or abandoned, so its claim or offer can be removed.
    Close(CallNo, PendingCall),
    /// Make another decision at this time.
    Timer(Millis),
    /// The decision ran out of fuel, so another must follow.
    Continue,
    /// Bring the run's summary up to date.
    Summarize,
    /// Tell the parent how the run ended.
    NotifyParent,
    /// Signal a task that watches this run to poll it, since it has ended or asks for input.
    Hint(TaskId),
}

impl Run {
    /// Adds to a decision's effects everything else that the run is owed. Calls made after
    /// `overdue` may still be on their way, and are not sent again.
    pub fn with_all_owed(&self, mut effects: Vec<Effect>, overdue: Millis) -> Vec<Effect> {
        // An offer is always sent again, since the sweeper may stop checking a run that only waits
        // for workers.
        let is_owed = |call: &PendingCall| call.since <= overdue || call.intent == Intent::Offer;
        effects.retain(|effect| match effect {
            Effect::Call(number) => !self.calls.get(number).is_some_and(is_owed),
            other => matches!(other, Effect::Close(..)),
        });
        let calls = self.calls.iter().filter(|(_, call)| is_owed(call));
        effects.extend(calls.map(|(&number, _)| Effect::Call(number)));
        effects.extend(self.next_deadline().map(Effect::Timer));
        effects.extend(self.can_move().then_some(Effect::Continue));
        effects.push(Effect::Summarize);
        effects.extend(self.effects_on_other_runs());
        effects
    }

    pub(crate) fn effects_on_other_runs(&self) -> Vec<Effect> {
        let has_ended = self.status.is_final();
        let is_worth_a_hint = has_ended || !self.index.asking.is_empty() || self.is_asking();
        let hints =
            self.watchers.iter().filter(|_| is_worth_a_hint).map(|&task| Effect::Hint(task));
        let notice = (has_ended && self.start.parent.is_some()).then_some(Effect::NotifyParent);
        hints.chain(notice).collect()
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        let of_tasks = self.index.timers.first().map(|&(at, _)| at);
        of_tasks.into_iter().chain(self.run_deadline()).min()
    }

    /// Whether the engine can advance the run with no further input.
    pub fn can_move(&self) -> bool {
        !self.index.under_way.is_empty() || self.next_ready().is_some() || self.is_between_undos()
    }

    /// Whether the run depends on a message that is on its way, other than a timer.
    pub fn is_busy(&self) -> bool {
        // A resume sends these calls again.
        let awaits_resume = |number: CallNo, call: &PendingCall| {
            let is_held_back = |task: &Task| task.is_held_back() && task.hold == Hold::Call(number);
            self.status == RunStatus::Paused
                && call.task.is_some_and(|it| is_held_back(&self.tasks[it]))
        };
        let is_on_its_way = |(&number, call): (_, &PendingCall)| {
            call.intent != Intent::Offer && !awaits_resume(number, call)
        };
        self.can_move() || self.calls.iter().any(is_on_its_way)
    }

    /// Whether the run has ended, and only the outcomes of abandoned calls may still come.
    pub fn is_over(&self) -> bool {
        self.has_ended_but_for(|intent| *intent == Intent::Collect)
    }

    /// As `is_over`, but notices may still be owed, and no MCP server is yet to be told to stop.
    pub fn is_settled(&self) -> bool {
        self.has_ended_but_for(|intent| matches!(intent, Intent::Collect | Intent::Deliver { .. }))
            && !self.calls.values().filter_map(|call| call.task).any(|it| self.cancels_mcp_call(it))
    }

    /// Whether a call is out that is paid in this way, and whose cost is not in the log yet.
    pub fn awaits_bill(&self, payment: Payment) -> bool {
        let abandoned = self.calls.values().filter(|call| call.intent == Intent::Collect);
        abandoned
            .filter_map(|call| call.task)
            .any(|it| self.tasks[it].kind().traits().payment == payment)
    }

    fn has_ended_but_for(&self, may_be_left: impl Fn(&Intent) -> bool) -> bool {
        self.status.is_final()
            && self.index.open.is_empty()
            && self.calls.values().all(|call| may_be_left(&call.intent))
    }
}
