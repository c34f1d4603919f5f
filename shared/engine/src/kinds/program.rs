//! A flow's jq: the `jq` step, and any step's `when`.

use convoke_calls::json::items;
use convoke_calls::{Failure, TaskNo, TaskStatus};
use convoke_expr::Fault;
use convoke_plan::{Node, Program};
use serde_json::{Value, json};

use crate::decide::{Decision, explain, holds};
use crate::log::{Ended, Event};
use crate::state::{Json, Task};

impl Task {
    /// Its `when`, if that is yet to be looked at.
    pub(crate) fn open_condition<'n>(&self, node: &'n Node) -> Option<&'n Program> {
        node.step.when.as_ref().filter(|_| !self.meets_condition && self.started.is_none())
    }
}

impl Decision<'_> {
    pub(super) fn answer_condition(&mut self, task: TaskNo, answer: Result<Value, Fault>) {
        match answer {
            Ok(all) if holds(&all) => self.emit(Event::ConditionMet(task)),
            Ok(_) => self.end_task(Ended::new(task, TaskStatus::Skipped).with(Json::default())),
            Err(fault) => {
                self.fail(task, Failure::terminal(format!("its `when` failed: {}", explain(fault))))
            }
        }
    }

    pub(super) fn answer_program(
        &mut self,
        task: TaskNo,
        node: &Node,
        answer: Result<Value, Fault>,
    ) {
        match answer.as_ref().map(items) {
            Ok(one @ ([] | [_])) => self.complete(task, node, json!({ "result": one.first() })),
            Ok(many) => {
                let why =
                    format!("the program gave {} values: put it in [ ] to get a list", many.len());
                self.fail(task, Failure::terminal(why));
            }
            Err(fault) => self.fail(task, Failure::retryable(fault.to_string())),
        }
    }
}
