//! A flow's own structure: switch, parallel and return.

use convoke_calls::json::as_text;
use convoke_calls::{TaskNo, TaskStatus};
use convoke_plan::{Kind, Node, NodeId};
use serde_json::{Map, Value, json};

use crate::decide::Decision;
use crate::log::Event;
use crate::state::{Frame, Task};

impl Task {
    /// The step that follows this one, which has ended.
    pub(crate) fn successor(&self, node: &Node) -> Option<NodeId> {
        match &node.kind {
            _ if self.status == TaskStatus::CompletedWithErrors => node.on_error.or(node.next),
            Kind::Goto(goto) if !self.output.is_null() => {
                let chosen = goto.cases.iter().find(|(case, _)| self.output["case"] == *case);
                chosen.map(|(_, step)| *step).or(goto.default).or(node.next)
            }
            _ => node.next,
        }
    }
}

impl Decision<'_> {
    pub(super) fn choose_case(&mut self, task: TaskNo, node: &Node) {
        let case = as_text(&self.task(task).spec.input["value"]);
        self.complete(task, node, json!({ "case": case }));
    }

    pub(super) fn give_output(&mut self, task: TaskNo, node: &Node) {
        let output = match &*self.task(task).spec.input {
            Value::Null => json!({}),
            object @ Value::Object(_) => object.clone(),
            other => json!({ "content": other }),
        };
        self.complete(task, node, output);
    }

    /// A parallel step runs its branches as a single pass. This is called before and after that
    /// pass.
    pub(super) fn move_parallel(
        &mut self,
        task: TaskNo,
        node: &Node,
        branches: &[(String, NodeId)],
    ) {
        let frame = self.only_pass(task);
        let finished = branches.iter().filter_map(|(_, first)| self.finish_steps(*first, frame));
        if finished.count() == branches.len() {
            let outputs = branches
                .iter()
                .map(|(name, first)| (name.clone(), self.last_output(*first, frame)));
            self.complete(task, node, outputs.collect::<Map<_, _>>().into());
        }
    }

    pub(super) fn only_pass(&mut self, owner: TaskNo) -> Frame {
        if self.task(owner).passes.as_ref().is_none_or(|passes| passes.current == 0) {
            self.emit(Event::PassBegan(owner));
        }
        Frame { owner, pass: 1 }
    }

    /// Schedules the first step of a list that has not run. `Some` once all have. A step that ended
    /// as its scope was cancelled has scheduled no successor, so this need not be the list's first.
    pub(super) fn finish_steps(&mut self, first: NodeId, frame: Frame) -> Option<()> {
        let Err(next) = self.last_step(first, frame) else { return Some(()) };
        self.enter(next, Some(frame));
        None
    }

    /// The task that a list of steps ended with, or else the step that it has yet to run.
    fn last_step(&self, mut step: NodeId, frame: Frame) -> Result<&Task, NodeId> {
        loop {
            let node = &self.cx.plan.nodes[step];
            let task = self.task(self.run.seen_from(Some(frame), &node.reference).ok_or(step)?);
            let Some(next) = task.successor(node) else { return Ok(task) };
            step = next;
        }
    }

    pub(super) fn last_output(&self, first: NodeId, frame: Frame) -> Value {
        self.last_step(first, frame).map_or(Value::Null, |task| (*task.output).clone())
    }
}
