//! SWITCH and DECISION.

use convoke_calls::json::as_text;
use convoke_calls::{Failure, TaskNo, TaskStatus};
use convoke_expr::{Fault, Job, Language};
use convoke_plan::{Branch, Node, Selector, Switch};
use serde_json::{Value, json};

use crate::decide::{Decision, explain};
use crate::state::Task;

impl Decision<'_> {
    pub(super) fn ask_switch(&mut self, task: TaskNo, node: &Node, switch: &Switch) -> Option<Job> {
        let input = &self.task(task).spec.input;
        match &switch.selector {
            Selector::Script(source) => Some(Job {
                language: Language::Script,
                source: source.clone(),
                input: (**input).clone(),
            }),
            Selector::Input(key) => {
                self.answer_switch(task, node, switch, Ok(input[key].clone()));
                None
            }
        }
    }

    pub(super) fn answer_switch(
        &mut self,
        task: TaskNo,
        node: &Node,
        switch: &Switch,
        answer: Result<Value, Fault>,
    ) {
        match answer.map(|value| as_text(&value)) {
            Ok(case) if switch.is_decision => {
                self.complete(task, node, json!({ "caseOutput": [case] }))
            }
            Ok(case) => {
                self.complete(
                    task,
                    node,
                    json!({ "evaluationResult": [case], "selectedCase": case }),
                );
            }
            Err(fault) => self.fail(task, Failure::retryable(explain(fault))),
        }
    }
}

impl Task {
    /// The tasks that this switch chose, if it chose any.
    pub(crate) fn chosen_branch(&self, switch: &Switch) -> Option<Branch> {
        let key = if switch.is_decision { "caseOutput" } else { "evaluationResult" };
        let case = self.output[key][0].as_str().filter(|_| self.status == TaskStatus::Completed)?;
        switch.branch_for(case)
    }
}
