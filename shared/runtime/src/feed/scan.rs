//! Finds what is new in one run. It looks at each task until that has ended, and then no more.

use std::collections::BTreeSet;

use convoke_engine::{CallNo, Role, Run, RunId, Task, TaskId, TaskNo};
use convoke_plan::Plan;

use super::Detail;
use super::changes::Change;
use crate::views::is_approval;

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
    /// The tasks that wait, each with its number of rulings, which tells one approval from the next.
    waiting: Vec<(TaskNo, usize)>,
}

impl Scan {
    pub fn go_on(&mut self, run: &Run, plan: &Plan, detail: Detail) -> Vec<Found> {
        let shows_text = detail >= Detail::Text && run.shows_text();
        let follows = detail == Detail::Work || shows_text && run.start.children_may_stream;
        let is_wanted = |task: &Task| {
            shows_text && task.is_streamed()
                || follows && task.delegation.is_some()
                || detail == Detail::Work
        };
        let first_new = std::mem::replace(&mut self.next, run.tasks.len());
        self.open.extend((first_new..self.next).filter(|&number| is_wanted(&run.tasks[number])));
        let mut found = Vec::new();
        for &number in &self.open {
            let (task, id) = (&run.tasks[number], run.task_id(number));
            let is_new = number >= first_new && number == task.first_attempt;
            if is_new
                && detail == Detail::Work
                && task.spec.role == Some(Role::Turn)
                && !task.dropped
            {
                let (reference, at) = (run.full_reference(task), task.scheduled);
                found.push(Found::Work(Change::Turn { task: id, reference, at }));
            }
            if shows_text && task.is_streamed() {
                found.push(match task.is_open() {
                    true => Found::Writing(id, run.live_call(number)),
                    false => Found::Written(id, task.written_text()),
                });
            }
            // A tool call's retries are one call to its model.
            let call = run.tool_call(task).filter(|_| detail == Detail::Work && !task.dropped);
            let tool_call = call.is_some().then(|| run.task_id(task.first_attempt));
            if let Some(call) = call.filter(|_| is_new) {
                let (name, arguments) = (call.name, call.arguments);
                found.push(Found::Work(Change::ToolCall { task: id, name, arguments }));
            }
            let child = task.followed_run().filter(|_| follows && !task.dropped);
            found.extend(child.map(|child| Found::Child { run: child, parent: run.id, tool_call }));
            if let Some(call) = tool_call.filter(|_| !task.is_open() && !task.retried) {
                let output = run.tool_output(plan, task);
                let (Ok(text) | Err(text)) = output.text();
                let (at, is_error) = (task.started.and(task.ended), output.is_error);
                found.push(Found::Work(Change::ToolResult { call, text, at, is_error }));
            }
        }
        self.open.retain(|&number| run.tasks[number].is_open());
        let open = self.open.iter().map(|&number| (number, &run.tasks[number]));
        let waiting =
            open.filter(|(_, it)| detail == Detail::Work && (is_approval(it) || it.lacks_worker()));
        let waiting = Vec::from_iter(waiting.map(|(number, it)| (number, it.rulings().count())));
        if std::mem::replace(&mut self.waiting, waiting) != self.waiting {
            found.push(Found::Work(Change::Waiting));
        }
        found
    }
}
