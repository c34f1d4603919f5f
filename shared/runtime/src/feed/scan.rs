//! Finds what is new in one run. It looks at each task until that has ended, and then no more.

use std::collections::BTreeSet;

use convoke_engine::{CallNo, Run, RunId, Task, TaskId, TaskNo};
use convoke_plan::Plan;

use super::Detail;
use super::changes::Change;

pub(super) enum Found {
    /// A streamed task is open, with its call if that may be listened to.
    Writing(TaskId, Option<CallNo>),
    /// It has ended, with the text that stands.
    Written(TaskId, Option<String>),
    Child {
        run: RunId,
        parent: RunId,
        tool_call: Option<TaskId>,
    },
    Work(Change),
}

#[derive(Default)]
pub(super) struct Scan {
    next: TaskNo,
    open: BTreeSet<TaskNo>,
}

impl Scan {
    pub fn go_on(&mut self, run: &Run, plan: &Plan, detail: Detail) -> Vec<Found> {
        let shows_text = detail >= Detail::Text && run.shows_text();
        let follows = detail == Detail::Work || shows_text && run.start.children_may_stream;
        let is_wanted = |task: &Task| {
            shows_text && task.is_streamed()
                || follows && task.delegation.is_some()
                || detail == Detail::Work && task.is_tool_call()
        };
        let first_new = std::mem::replace(&mut self.next, run.tasks.len());
        self.open.extend((first_new..self.next).filter(|&number| is_wanted(&run.tasks[number])));
        let mut found = Vec::new();
        for &number in &self.open {
            let (task, id) = (&run.tasks[number], run.task_id(number));
            if task.is_streamed() {
                found.push(match task.is_open() {
                    true => Found::Writing(id, run.live_call(number)),
                    false => Found::Written(id, task.written_text()),
                });
            }
            // A tool call's retries are one call to its model.
            let call = run.tool_call(task).filter(|_| detail == Detail::Work && !task.dropped);
            let tool_call = call.is_some().then(|| run.task_id(task.first_attempt));
            if let Some(call) = call.filter(|_| number >= first_new && number == task.first_attempt)
            {
                let (name, arguments) = (call.name, call.arguments);
                found.push(Found::Work(Change::ToolCall { task: id, name, arguments }));
            }
            let child = task.followed_run().filter(|_| follows && !task.dropped);
            found.extend(child.map(|child| Found::Child { run: child, parent: run.id, tool_call }));
            if let Some(call) = tool_call.filter(|_| !task.is_open() && !task.retried) {
                let (Ok(text) | Err(text)) = run.tool_output(plan, task).text();
                found.push(Found::Work(Change::ToolResult(call, text)));
            }
        }
        self.open.retain(|&number| run.tasks[number].is_open());
        found
    }
}
