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
            Kind::Goto(goto) => {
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
        if self.task(task).passes.as_ref().is_none_or(|passes| passes.current == 0) {
            self.emit(Event::PassBegan(task));
        }
        let before = self.run.tasks.len();
        branches
            .iter()
            .for_each(|(_, first)| self.enter(*first, Some(Frame { owner: task, pass: 1 })));
        if self.run.tasks.len() == before {
            let outputs =
                branches.iter().map(|(name, first)| (name.clone(), self.last_output(*first)));
            self.complete(task, node, outputs.collect::<Map<_, _>>().into());
        }
    }

    fn last_output(&self, first: NodeId) -> Value {
        let ran = |id: NodeId| {
            let node = &self.cx.plan.nodes[id];
            Some((self.task(self.run.current(&node.reference)?), node))
        };
        let steps = std::iter::successors(ran(first), |(task, node)| ran(task.successor(node)?));
        steps.last().map_or(Value::Null, |(task, _)| (*task.output).clone())
    }
}
