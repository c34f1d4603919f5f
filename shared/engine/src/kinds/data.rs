//! SET_VARIABLE and TERMINATE.

use convoke_calls::json::overlay;
use convoke_calls::{Failure, TaskNo};
use convoke_plan::Node;
use serde_json::{Value, json};

use crate::decide::Decision;
use crate::log::Event;

impl Decision<'_> {
    pub(super) fn set_variables(&mut self, task: TaskNo, node: &Node) {
        let merged = overlay(&self.run.variables, &self.task(task).spec.input);
        if let Err(why) = self.cx.limits.check_variables(&merged) {
            return self.fail(task, Failure::terminal(why));
        }
        self.emit(Event::VariablesSet(task));
        self.complete(task, node, json!({}));
    }

    /// Only sets the task's output. The run ends afterwards, when control moves past this task.
    pub(super) fn give_final_output(&mut self, task: TaskNo, node: &Node) {
        let output = match &self.task(task).spec.input["workflowOutput"] {
            Value::Null => json!({}),
            object @ Value::Object(_) => object.clone(),
            other => json!({ "output": other }),
        };
        self.complete(task, node, output);
    }
}
