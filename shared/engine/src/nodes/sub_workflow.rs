//! SUB_WORKFLOW's recorded input. The child is then followed like any delegation.

use convoke_expr::Template;
use convoke_plan::Node;
use serde_json::{Map, Value};

use crate::Decision;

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
    pub(super) fn describe_child(&self, node: &Node, param: &Template, input: Value) -> Value {
        let mut resolved = self.resolve(param);
        // A key built from a missing value would be shared by every run that lacks it.
        if resolved.incomplete.iter().any(|key| key == "idempotencyKey") {
            resolved.value["idempotencyKey"].take();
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
