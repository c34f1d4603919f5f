//! What has changed in a run since the last look. A look visits the tasks that are new or were
//! open, and never those that had ended.

use std::collections::BTreeMap;

use convoke_runtime::{Millis, Plan, Run, RunId, Task, TaskNo};

use super::line::{self, Columns};

pub struct Progress {
    columns: Columns,
    /// Whether its children are shown too.
    is_flow: bool,
    seen: Option<usize>,
    /// Where each open task stood at the last look; `None` before its first.
    open: BTreeMap<TaskNo, Option<Stage>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Scheduled,
    Started,
    Delegated,
}

#[derive(Default)]
pub struct Changes {
    /// Tasks that ended, each with when.
    pub ended: Vec<(Millis, String)>,
    /// Open tasks that moved on.
    pub moved: Vec<String>,
    /// The newest open tasks as they stand.
    pub open: Vec<(TaskNo, String)>,
    pub all_open: usize,
    /// The runs that its tasks have newly started.
    pub children: Vec<(TaskNo, RunId)>,
}

impl Progress {
    pub fn new(run: &Run, plan: Option<&Plan>, depth: usize) -> Self {
        Self {
            columns: Columns::fitting(plan, depth),
            is_flow: plan.map_or(run.inheritance.is_pinned, |plan| plan.is_flow),
            seen: None,
            open: BTreeMap::new(),
        }
    }

    pub fn changes(&mut self, run: &Run, most_open: usize) -> Changes {
        let mut changes = Changes::default();
        let heading = self.columns.heading(run).filter(|_| self.seen.is_none());
        changes.ended.extend(heading.map(|line| (run.created, line)));
        for (number, task) in run.tasks.iter().enumerate().skip(self.seen.unwrap_or(0)) {
            self.columns.make_room(&line::label(run, task));
            self.open.insert(number, None);
        }
        self.seen = Some(run.tasks.len());
        let (columns, mut ended) = (self.columns, Vec::new());
        self.open.retain(|&number, known| {
            let task = &run.tasks[number];
            let is_known = stage(task) == Stage::Delegated || !task.is_open();
            if self.is_flow && is_known && *known != Some(Stage::Delegated) {
                changes.children.extend(run.possible_child(task).map(|child| (number, child)));
            }
            if !task.is_open() {
                ended.push((number, task));
            } else if known.replace(stage(task)) != Some(stage(task)) {
                changes.moved.push(columns.open(run, task, false));
            }
            task.is_open()
        });
        // A task that contains others is shown after them, even if they ended in the same
        // millisecond.
        ended.sort_by_key(|(number, task)| {
            task.last_member().map_or((*number, false), |last| (last, true))
        });
        changes.ended.extend(
            ended.iter().map(|(_, task)| (task.ended.unwrap_or(0), columns.ended(run, task))),
        );
        let describe = |&number: &TaskNo| (number, columns.open(run, &run.tasks[number], true));
        let open = self.open.keys().rev().take(most_open).map(describe).collect();
        Changes { open, all_open: self.open.len(), ..changes }
    }
}

fn stage(task: &Task) -> Stage {
    match (task.remote_id(), task.started) {
        (Some(_), _) => Stage::Delegated,
        (None, Some(_)) => Stage::Started,
        (None, None) => Stage::Scheduled,
    }
}
