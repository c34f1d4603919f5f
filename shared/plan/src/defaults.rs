//! Definitions as Conductor's clients expect to read them back: typed, with defaults filled in.

use serde_json::{Value, json};

use crate::fields::flag;

pub fn workflow_with_defaults(written: &Value) -> Value {
    let mut workflow = written.clone();
    let defaults = json!({
        "version": 1, "schemaVersion": 2, "inputParameters": [], "outputParameters": {},
        "inputTemplate": {}, "variables": {}, "timeoutSeconds": 0, "timeoutPolicy": "ALERT_ONLY",
        "restartable": true, "enforceSchema": true, "metadata": {},
        "workflowStatusListenerEnabled": false,
    });
    fill(&mut workflow, &defaults);
    // A flow has no `tasks`, but clients require the list.
    fill(&mut workflow, &json!({ "tasks": [] }));
    let task_defaults = json!({
        "type": "SIMPLE", "inputParameters": {}, "optional": false, "permissive": false,
        "asyncComplete": false, "startDelay": 0,
    });
    workflow.get_mut("tasks").into_iter().for_each(|tasks| fill_tasks(tasks, &task_defaults));
    workflow
}

pub fn task_def_with_defaults(written: &Value) -> Value {
    let mut def = written.clone();
    let defaults = json!({
        "retryCount": 3, "retryLogic": "FIXED", "retryDelaySeconds": 60, "backoffScaleFactor": 1,
        "maxRetryDelaySeconds": 0, "backoffJitterMs": 0, "timeoutSeconds": 0,
        "totalTimeoutSeconds": 0, "timeoutPolicy": "TIME_OUT_WF", "inputTemplate": {},
        "rateLimitPerFrequency": 0, "rateLimitFrequencyInSeconds": 1, "inputKeys": [],
        "outputKeys": [], "enforceSchema": false,
    });
    fill(&mut def, &defaults);
    // Capped, so that what is read back can be registered again.
    let response = def["timeoutSeconds"].as_u64().filter(|&s| s > 0).map_or(3600, |s| s.min(3600));
    fill(&mut def, &json!({ "responseTimeoutSeconds": response }));
    def
}

/// Goes through a list of tasks, or a list of such lists.
fn fill_tasks(tasks: &mut Value, defaults: &Value) {
    for item in tasks.as_array_mut().into_iter().flatten() {
        fill_tasks(item, defaults);
        fill(item, defaults);
        for (key, inner) in item.as_object_mut().into_iter().flatten() {
            match (key.as_str(), inner) {
                ("decisionCases", Value::Object(cases)) => {
                    cases.values_mut().for_each(|case| fill_tasks(case, defaults));
                }
                ("defaultCase" | "forkTasks" | "loopOver", list) => fill_tasks(list, defaults),
                _ => {}
            }
        }
    }
}

fn fill(target: &mut Value, defaults: &Value) {
    let Some(target) = target.as_object_mut() else { return };
    for (key, default) in defaults.as_object().into_iter().flatten() {
        let value = target.entry(key).or_insert_with(|| default.clone());
        *value = match (default, value.take()) {
            (Value::Bool(_), written) => flag(&written).unwrap_or(false).into(),
            (Value::Number(_), Value::Null) => 0.into(),
            (Value::Number(_), Value::String(text)) => {
                text.trim().parse::<u32>().unwrap_or(0).into()
            }
            (_, Value::Null) => default.clone(),
            (_, written) => written,
        };
    }
    target.retain(|_, value| !value.is_null());
}
