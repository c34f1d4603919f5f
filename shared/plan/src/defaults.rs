//! Definitions as Conductor's clients expect to read them back: typed, with defaults filled in.

use serde_json::{Value, json};

use crate::Schema;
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
    wrap_schemas(&mut workflow);
    for name in
        workflow.get_mut("inputParameters").and_then(Value::as_array_mut).into_iter().flatten()
    {
        *name = name.as_str().map_or_else(|| name.to_string(), str::to_owned).into();
    }
    workflow.get_mut("failureWorkflowVersion").into_iter().for_each(make_whole);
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
    wrap_schemas(&mut def);
    for key in ["responseTimeoutSeconds", "pollTimeoutSeconds", "concurrentExecLimit"] {
        def.get_mut(key).into_iter().for_each(make_whole);
    }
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
                ("retryCount", count) => make_whole(count),
                ("taskDefinition", def @ Value::Object(_)) => *def = task_def_with_defaults(def),
                ("subWorkflowParam", Value::Object(param)) => {
                    param.get_mut("version").into_iter().for_each(make_whole);
                    if let Some(child @ Value::Object(_)) = param.get_mut("workflowDefinition") {
                        *child = workflow_with_defaults(child);
                    }
                }
                _ => {}
            }
        }
    }
}

/// One bare schema keeps Java's client from reading a whole list.
fn wrap_schemas(holder: &mut Value) {
    let name = holder["name"].clone();
    for key in ["inputSchema", "outputSchema"] {
        if let Some(bare) = holder.get_mut(key).filter(|it| !Schema::is_wrapper(it)) {
            *bare = json!({ "name": name, "version": 1, "type": "JSON", "data": bare.take() });
        }
    }
}

/// Go's client reads neither `"3"` nor `3.0` as a whole number.
fn make_whole(written: &mut Value) {
    let number = written.as_f64().or_else(|| written.as_str()?.trim().parse().ok());
    if let Some(number) = number.filter(|it| it.fract() == 0.0 && !written.is_u64()) {
        *written = (number as i64).into();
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
            (Value::Number(_), mut number @ Value::Number(_)) => {
                make_whole(&mut number);
                number
            }
            (_, Value::Null) => default.clone(),
            (_, written) => written,
        };
    }
    target.retain(|_, value| !value.is_null());
}
