//! EVENT.

use convoke_calls::json::{as_text, overlay};
use convoke_calls::{Outcome, TaskNo};
use convoke_expr::Template;
use convoke_plan::Node;
use serde_json::{Value, json};

use crate::decide::{Decision, Viewpoint};
use crate::state::Intent;

impl Decision<'_> {
    pub(super) fn event_message(
        &self,
        node: &Node,
        sink: &Template,
        input: Value,
        from: Viewpoint,
    ) -> Value {
        let (sink, start) = (as_text(&self.resolve(sink, from).value), &self.run.start);
        let queue = match sink.split_once(':') {
            None if sink == "conductor" => format!("conductor:{}:{}", start.name, node.reference),
            Some(("conductor", topic)) => format!("conductor:{}:{topic}", start.name),
            _ => sink.clone(),
        };
        let envelope = json!({
            "sink": sink,
            "asyncComplete": node.async_complete,
            "workflowInstanceId": self.run.id,
            "workflowType": start.name,
            "workflowVersion": start.version,
            "correlationId": start.correlation_id,
            "taskToDomain": start.task_to_domain,
            "event_produced": queue,
        });
        overlay(&input, &envelope)
    }

    /// The `conductor` sink is the run's own log, so the commit is what publishes to it.
    pub(super) fn publish(&mut self, task: TaskNo, node: &Node) {
        let message = &self.task(task).spec.input;
        if as_text(&message["event_produced"]).starts_with("conductor:") {
            self.take_result(task, node, Outcome::Completed((**message).clone()));
        } else {
            self.call(task, Intent::Perform);
        }
    }
}
