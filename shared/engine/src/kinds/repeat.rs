//! A flow's `loop`.

use convoke_calls::{Failure, TaskNo};
use convoke_expr::{Fault, Job};
use convoke_plan::{Node, Repeat};
use serde_json::{Value, json};

use crate::decide::{Decision, Viewpoint, explain, holds};
use crate::log::Event;
use crate::state::Frame;

impl Decision<'_> {
    pub(super) fn move_repeat(
        &mut self,
        task: TaskNo,
        node: &Node,
        repeat: &Repeat,
    ) -> Option<Job> {
        let pass = self.task(task).passes.as_ref().map_or(0, |passes| passes.current);
        let frame = Frame { owner: task, pass };
        if pass > 0 {
            self.finish_steps(repeat.first_step, frame)?;
        }
        match (self.task(task).kept_passes, &repeat.until) {
            (Some(kept), _) if pass < kept.count => self.emit(Event::PassBegan(task)),
            (Some(kept), _) if kept.are_all => {
                self.end_repeat(task, node, self.task(task).output["met"] == true);
            }
            (_, Some(until)) if pass > 0 => {
                return Some(self.job_of(until, Viewpoint { frame: Some(frame), undoes: None }));
            }
            _ => self.repeat_unless_done(task, node, repeat),
        }
        None
    }

    pub(super) fn answer_until(
        &mut self,
        task: TaskNo,
        node: &Node,
        repeat: &Repeat,
        answer: Result<Value, Fault>,
    ) {
        match answer {
            Ok(all) if holds(&all) => self.end_repeat(task, node, true),
            Ok(_) => self.repeat_unless_done(task, node, repeat),
            Err(fault) => self
                .fail(task, Failure::terminal(format!("its `until` failed: {}", explain(fault)))),
        }
    }

    fn repeat_unless_done(&mut self, task: TaskNo, node: &Node, repeat: &Repeat) {
        match self.task(task).passes.as_ref().is_some_and(|it| it.current >= repeat.most_passes) {
            true => self.end_repeat(task, node, false),
            false => self.emit(Event::PassBegan(task)),
        }
    }

    fn end_repeat(&mut self, task: TaskNo, node: &Node, is_met: bool) {
        self.complete(task, node, json!({ "passes": self.task(task).iteration(), "met": is_met }));
    }
}
