//! What has changed in a run since the last look. A look visits the tasks that are new or were
//! open, and never those that had ended.

use std::collections::BTreeMap;

use convoke_runtime::{Plan, Run, Task, TaskNo};

use super::line::{self, Columns};

const MOST_OPEN_SHOWN: usize = 8;

pub struct Progress {
    columns: Columns,
    seen: usize,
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
pub struct Frame {
    /// Tasks that ended, in the order in which they did.
    pub ended: Vec<String>,
    /// Open tasks that moved on.
    pub moved: Vec<String>,
    /// The newest open tasks as they stand, and a count of the rest.
    pub open: Vec<String>,
}

impl Progress {
    pub fn new(plan: &Plan) -> Self {
        Self { columns: Columns::fitting(plan), seen: 0, open: BTreeMap::new() }
    }

    pub fn frame(&mut self, run: &Run) -> Frame {
        for (number, task) in run.tasks.iter().enumerate().skip(self.seen) {
            self.columns.make_room(&run.full_reference(task));
            self.open.insert(number, None);
        }
        self.seen = run.tasks.len();
        let (columns, mut frame, mut ended) = (self.columns, Frame::default(), Vec::new());
        self.open.retain(|&number, known| {
            let task = &run.tasks[number];
            if !task.is_open() {
                ended.push(task);
            } else if known.replace(stage(task)) != Some(stage(task)) {
                frame.moved.push(columns.open(run, task, false));
            }
            task.is_open()
        });
        ended.sort_by_key(|task| task.ended);
        frame.ended = ended.into_iter().map(|task| columns.ended(run, task)).collect();

        let newest = self.open.keys().rev().take(MOST_OPEN_SHOWN).collect::<Vec<_>>();
        let describe = |&number: &TaskNo| columns.open(run, &run.tasks[number], true);
        frame.open = newest.into_iter().rev().map(describe).collect();
        if self.open.len() > MOST_OPEN_SHOWN {
            frame.open.push(format!("and {} more", self.open.len() - MOST_OPEN_SHOWN));
        }
        frame
    }
}

fn stage(task: &Task) -> Stage {
    match (line::remote_id(task), task.started) {
        (Some(_), _) => Stage::Delegated,
        (None, Some(_)) => Stage::Started,
        (None, None) => Stage::Scheduled,
    }
}
