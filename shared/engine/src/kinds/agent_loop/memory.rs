//! An agent with `memory: true`: what it is given of its thread, and what it adds.

use std::borrow::Cow;
use std::collections::BTreeMap;

use convoke_calls::json::as_text;
use convoke_calls::model::flow::Entry;
use convoke_calls::{Cause, TaskNo, TaskStatus, ToolOutput};
use convoke_plan::{Plan, TaskKind};
use serde_json::json;

use super::history::Window;
use super::tool_result;
use crate::state::{Compaction, Json, Role, Run, StepMemory, StepRecord, Task};

const MAY_HAVE_RUN: &str = "[The call was sent, and may have taken effect.]";
const WITHHELD: &str = "[The call was made, but its result is not kept.]";
const LEFT_OUT: &str = "[A message that is not kept.]";

impl Task {
    pub fn has_memory(&self) -> bool {
        self.kind() == TaskKind::AgentLoop && self.spec.input["memory"] == true
    }
}

impl Run {
    /// `None` if the agent remembers nothing.
    pub(super) fn memory_of(&self, owner: TaskNo) -> Option<&StepMemory> {
        let step = Some(&self.tasks[owner]).filter(|step| step.has_memory())?;
        Some(self.memory.0.as_ref()?.of_step(&step.spec.reference))
            .filter(|it| !it.messages.is_empty())
    }

    pub(super) fn remembered(&self, owner: TaskNo) -> impl ExactSizeIterator<Item = Entry<'_>> {
        let messages = self.memory_of(owner).map_or(&[][..], |memory| &memory.messages);
        messages.iter().map(|(_, message)| Entry::Given(Cow::Borrowed(message)))
    }

    /// Whether it counts on the places of the messages that it remembers.
    pub fn has_compacted(&self) -> bool {
        self.tasks.iter().any(|it| it.asks_model() && Window::of(it) != Window::default())
    }

    /// What later turns' models get in place of the caller's message, if they are not to get that. One
    /// that a hook or a provider refused would have them refused too.
    pub fn message_to_remember(&self, plan: &Plan) -> Option<String> {
        let mut steps = self.shown_tasks().filter(|(_, task)| task.has_memory());
        let took_it = |(_, call): (TaskNo, &Task)| {
            call.asks_model()
                && call.has_called
                && call.status != TaskStatus::FailedWithTerminalError
        };
        if matches!(self.outcome(), Some(Cause::Denied | Cause::Failed))
            && !steps.any(|(owner, _)| self.members(owner).any(took_it))
        {
            return Some(LEFT_OUT.to_owned());
        }
        let first = self.shown_tasks().find(|(_, task)| task.has_memory());
        let goal = || first.map_or(LEFT_OUT.to_owned(), |(_, it)| as_text(&it.spec.input["goal"]));
        (!plan.gives_message_to_memory()).then(goal)
    }

    /// By their ids, what the `memory` steps add to the thread.
    pub fn step_records(&self, plan: &Plan) -> BTreeMap<String, StepRecord> {
        let mut records = BTreeMap::<String, StepRecord>::new();
        for (owner, step) in self.shown_tasks().filter(|(_, task)| task.has_memory()) {
            let mut turns = self.completed_before(owner, usize::MAX, Role::Turn);
            if turns.next().is_none() {
                continue;
            }
            let record = records.entry(step.spec.reference.clone()).or_insert_with(|| StepRecord {
                attachments: step
                    .spec
                    .input
                    .get("attachments")
                    .filter(|it| **it != json!([]))
                    .cloned()
                    .map(Json::new),
                calls: Vec::new(),
                // By a retry, other turns may have moved the messages that this counts.
                compaction: self.compaction(plan, owner).filter(|_| self.turn.attempt == 1),
            });
            record.calls.extend(self.calls_to_remember(plan, owner));
        }
        records
    }

    /// All that came between the step's goal and its answer.
    fn calls_to_remember(&self, plan: &Plan, owner: TaskNo) -> Vec<Json> {
        let mut all = self
            .transcript_before(owner, usize::MAX, |_, task| self.result_to_remember(plan, task));
        let has_answered = self.tasks[owner].status == TaskStatus::Completed;
        all.pop_if(|(_, last)| has_answered && last.role() == "assistant");
        let own = all.iter().skip(self.remembered(owner).len() + 1);
        own.map(|(_, entry)| entry.to_json().into()).collect()
    }

    /// A call that its turn did not wait for must not read as one that never ran, or it would be made again.
    fn result_to_remember(&self, plan: &Plan, task: &Task) -> ToolOutput {
        // A hook may have denied the turn for this very result.
        if self.outcome() == Some(Cause::Denied) && task.has_called {
            return ToolOutput::of(WITHHELD.to_owned());
        }
        let late = task
            .late_output
            .as_ref()
            .filter(|_| task.succeeded_late && self.inheritance.hooks.is_empty());
        if let Some((tool, late)) = self.tool_of(plan, task).zip(late) {
            return tool_result::read(tool, late);
        }
        let mut result = self.tool_output(plan, task);
        if task.has_called && (task.is_open() || task.status == TaskStatus::Canceled) {
            result.lines.push(MAY_HAVE_RUN.to_owned());
        }
        result
    }

    /// That of a step which failed is not kept, since no room at all may have been enough for it.
    fn compaction(&self, plan: &Plan, owner: TaskNo) -> Option<Compaction> {
        let (_, last) = self.completed_before(owner, usize::MAX, Role::Turn).last()?;
        let window = Window::of(last);
        if self.tasks[owner].status != TaskStatus::Completed || window == Window::default() {
            return None;
        }
        let history = self.history(plan, owner, usize::MAX, window);
        let was_refused = self.memory_of(owner).is_some_and(|memory| memory.room.is_some())
            || self.members(owner).any(|(_, task)| task.asks_model() && task.turn().was_too_long());
        Some(Compaction {
            summary: history.summary.map(|it| (history.summarized, it.to_json().into())),
            cleared: window.cleared,
            room: window.room.filter(|_| was_refused),
        })
    }
}
