//! Tells TaskDefs from workflow definitions by their fields.

use serde_json::Value;

/// With `type` and `taskReferenceName`, a workflow's task that stands alone is no TaskDef either.
const NEVER_IN_A_TASK_DEF: [&str; 9] = [
    "tasks",
    "version",
    "schemaVersion",
    "inputParameters",
    "outputParameters",
    "failureWorkflow",
    "variables",
    "type",
    "taskReferenceName",
];

const ONLY_IN_A_TASK_DEF: [&str; 14] = [
    "retryCount",
    "retryLogic",
    "retryDelaySeconds",
    "maxRetryDelaySeconds",
    "backoffScaleFactor",
    "backoffJitterMs",
    "responseTimeoutSeconds",
    "pollTimeoutSeconds",
    "totalTimeoutSeconds",
    "concurrentExecLimit",
    "rateLimitPerFrequency",
    "rateLimitFrequencyInSeconds",
    "inputKeys",
    "outputKeys",
];

/// `None` where the fields fit both, as a lone `name` does.
fn is_task_def(item: &Value) -> Option<bool> {
    let has_any = |keys: &[&str]| keys.iter().any(|key| item.get(key).is_some());
    if has_any(&NEVER_IN_A_TASK_DEF) {
        return Some(false);
    }
    (has_any(&ONLY_IN_A_TASK_DEF) || item["timeoutPolicy"] == "RETRY").then_some(true)
}

/// For each item of a file, whether it is a TaskDef. One that could be either is a workflow that
/// lacks its tasks, unless its file holds TaskDefs and no workflow.
pub fn task_defs_among(items: &[Value]) -> Vec<bool> {
    let shapes: Vec<_> = items.iter().map(is_task_def).collect();
    let in_doubt = shapes.contains(&Some(true)) && !shapes.contains(&Some(false));
    shapes.into_iter().map(|shape| shape.unwrap_or(in_doubt)).collect()
}
