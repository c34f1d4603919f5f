//! Which of a run's text goes to the root's caller.

use convoke_calls::json::as_text;
use convoke_calls::model::flow::Turn;
use convoke_calls::{CallNo, TaskNo, TaskStatus};
use convoke_plan::{Act, Hook, Phase};

use crate::state::{Intent, Role, Run, Task};

impl Task {
    /// Whether it is a model call of a step with `stream: true`, and no summary.
    pub fn is_streamed(&self) -> bool {
        self.has_fallbacks()
            && self.spec.input["stream"] == true
            && self.spec.role != Some(Role::Summary)
    }

    /// The text of a model call that has ended, unless the run has no use for it.
    pub fn written_text(&self) -> Option<String> {
        let turn = Turn(&self.output);
        let stands =
            self.status == TaskStatus::Completed && !self.dropped && turn.fault().is_none();
        stands.then(|| as_text(turn.content())).filter(|text| !text.is_empty())
    }
}

impl Run {
    /// False if a hook above it has yet to allow its result, which its text may be a part of.
    pub fn shows_text(&self) -> bool {
        let screens_child = |hook: &Hook| hook.phase == Phase::After && hook.on != Act::ModelCall;
        !self.start.inheritance.hooks.iter().any(screens_child)
    }

    /// The task's call, if its text may be shown before it has ended.
    pub fn live_call(&self, task: TaskNo) -> Option<CallNo> {
        let screens_reply = |hook: &Hook| hook.phase == Phase::After && hook.on == Act::ModelCall;
        let is_live = self.tasks[task].is_streamed()
            && self.shows_text()
            && !self.inheritance.hooks.iter().any(screens_reply);
        let (number, call) = self.awaited_call(task).filter(|_| is_live)?;
        (call.intent == Intent::Perform).then_some(number)
    }
}
