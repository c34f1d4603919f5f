//! The recorded inputs of SUB_WORKFLOW, whose child is followed like any delegation, and of
//! START_WORKFLOW. Neither keeps a key built from a missing value, which every run that lacks it
//! would share.

use convoke_calls::json::as_text;
use convoke_expr::Template;
use convoke_plan::Node;
use serde_json::{Map, Value};

use super::delegation::KEY;
use crate::decide::{Decision, Viewpoint};

/// The keys of `subWorkflowParam`, and the inputs that they are recorded as.
const RECORDED_AS: [(&str, &str); 7] = [
    ("name", "subWorkflowName"),
    ("version", "subWorkflowVersion"),
    ("workflowDefinition", "subWorkflowDefinition"),
    ("taskToDomain", "subWorkflowTaskToDomain"),
    ("priority", "priority"),
    ("idempotencyKey", "idempotencyKey"),
    ("idempotencyStrategy", "idempotencyStrategy"),
];

impl Decision<'_> {
    pub(super) fn describe_start(&self, node: &Node, mut input: Value, from: Viewpoint) -> Value {
        let is_incomplete =
            self.is_incomplete(&node.source["inputParameters"]["startWorkflow"][KEY], from);
        match input.pointer_mut("/startWorkflow/idempotencyKey") {
            Some(key) if is_incomplete => drop(key.take()),
            Some(key) if self.run.inheritance.fork.is_some() && !key.is_null() && *key != "" => {
                *key = self.run.inheritance.fork_key(as_text(key)).into();
            }
            _ => {}
        }
        input
    }

    pub(super) fn describe_child(
        &self,
        node: &Node,
        param: &Template,
        input: Value,
        from: Viewpoint,
    ) -> Value {
        let mut resolved = self.resolve(param, from);
        if resolved.incomplete.iter().any(|key| key == KEY) {
            resolved.value[KEY].take();
        }
        let in_place = &node.source["subWorkflowParam"]["workflowDefinition"];
        if resolved.value["name"].is_null() {
            resolved.value["name"] = in_place["name"].clone();
        }
        let mut recorded: Map<String, Value> = (RECORDED_AS.iter())
            .filter_map(|(key, name)| Some((name.to_string(), resolved.value.get_mut(key)?.take())))
            .filter(|(_, value)| !value.is_null())
            .collect();
        recorded.insert("workflowInput".to_owned(), input);
        recorded.into()
    }
}
