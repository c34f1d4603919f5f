use std::sync::Arc;

use serde_json::{Value, json};

use crate::*;

fn task(reference: &str, more: Value) -> Value {
    let mut task = json!({ "name": reference, "taskReferenceName": reference });
    task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    task
}

fn check(tasks: Value) -> Result<(Plan, Vec<Problem>), Problems> {
    Plan::check(&json!({ "name": "w", "tasks": tasks }), &Arc::default(), &Limits::default())
}

fn typed(type_name: &str, inputs: Value) -> Value {
    json!([task("a", json!({ "type": type_name, "inputParameters": inputs }))])
}

fn looping(reference: &str, body: Value) -> Value {
    task(reference, json!({ "type": "DO_WHILE", "loopCondition": "false", "loopOver": [body] }))
}

#[test]
fn a_refusal_names_the_place_and_the_cure() {
    let fork =
        task("f", json!({ "type": "FORK_JOIN", "forkTasks": [[task("risk_review", json!({}))]] }));
    let join = task("j", json!({ "type": "JOIN", "joinOn": ["risk_reveiw"] }));
    let script = json!({ "type": "SWITCH", "evaluatorType": "javascript", "expression": "if (", "decisionCases": { "x": [] } });
    let inline = json!({ "type": "SUB_WORKFLOW", "subWorkflowParam": { "workflowDefinition": { "name": "c" } } });
    let deep =
        (0..34).fold(task("a", json!({})), |inner, level| looping(&format!("l{level}"), inner));
    let cases = [
        (json!([]), "tasks: is missing or empty"),
        (json!([7]), "tasks[0]: a task must be an object, not 7"),
        (json!([{ "name": "a" }]), "tasks[0].taskReferenceName: is missing"),
        (
            json!([looping("a", task("a", json!({})))]),
            "loopOver[0].taskReferenceName: \"a\" is already used at tasks[0]",
        ),
        (json!([fork]), "tasks[0]: the fork \"f\" needs a JOIN"),
        (
            json!([fork, join]),
            "tasks[1].joinOn[0]: no task is named \"risk_reveiw\"; did you mean \"risk_review\"?",
        ),
        (
            json!([task("a", json!({ "optional": "maybe" }))]),
            "tasks[0].optional: must be true or false",
        ),
        (
            json!([task("a", json!({ "retryCount": -1 }))]),
            "tasks[0].retryCount: must be a whole number",
        ),
        (json!([task("a", script)]), "tasks[0].expression: "),
        (
            json!([task("a", inline)]),
            "tasks[0].subWorkflowParam.workflowDefinition.tasks: is missing",
        ),
        (json!([deep]), "raise CONVOKE_MAX_NESTING"),
        (
            typed("JSON_JQ_TRANSFROM", json!({})),
            "did you mean \"JSON_JQ_TRANSFORM\"? To have a worker",
        ),
        (
            typed("GENERATE_PDF", json!({})),
            "tasks[0].type: Convoke does not run GENERATE_PDF tasks",
        ),
        (
            typed("JSON_JQ_TRANSFORM", json!({})),
            "tasks[0].inputParameters.queryExpression: is missing",
        ),
        (typed("HTTP", json!({ "uri": "http://a.test" })), "inputParameters.method: is missing"),
        (
            typed("TERMINATE", json!({ "terminationStatus": "DONE" })),
            "must be COMPLETED, FAILED or TERMINATED",
        ),
        (typed("WAIT", json!({ "duration": "soon" })), "the duration \"soon\" is unreadable"),
        (
            typed("WAIT", json!({ "duration": "${workflow.input.d}", "until": "2030-01-01" })),
            "not both",
        ),
        (typed("AGENT", json!({ "agentType": "bedrock" })), "does not call \"bedrock\" agents"),
        (
            typed("AGENT", json!({ "outputSchema": { "type": "objekt" } })),
            "outputSchema: not a valid JSON Schema",
        ),
        (
            typed("SIMPLE", json!({ "x": ["${workfow.input}"] })),
            "inputParameters.x[0]: ${workfow.input} names no task",
        ),
        (typed("SIMPLE", json!({ "x": "${HOME}" })), "write $${ for a literal ${"),
        (typed("INLINE", json!({ "key": "${workflow.secrets.KEY}" })), "use a secret only in"),
    ];
    for (tasks, expected) in cases {
        let refusal = check(tasks).err().map(|problems| problems.to_string()).unwrap_or_default();
        assert!(refusal.contains(expected), "expected {expected:?} in {refusal:?}");
    }
}

#[test]
fn what_is_doubtful_or_ignored_gets_a_warning() {
    let inline = json!({ "workflowDefinition": { "name": "c", "tasks": typed("SIMPLE", json!({ "x": "${outer.output}" })) } });
    let nested =
        looping("l", task("a", json!({ "inputParameters": { "x": "${_forked_0.output}" } })));
    let fork = task("f", json!({ "type": "FORK_JOIN", "forkTasks": [[task("a", json!({}))]] }));
    let cases = [
        (json!([nested]), "names no task"),
        (
            json!([task("s", json!({ "type": "SUB_WORKFLOW", "subWorkflowParam": inline }))]),
            "names no task",
        ),
        (json!([fork, task("j", json!({ "type": "JOIN" }))]), "waits for every branch"),
        (json!([task("a", json!({ "cacheConfig": { "key": "k" } }))]), "does not act on it"),
        (typed("JSON_JQ_TRANSFORM", json!({ "queryExpression": ".a | " })), "will fail"),
    ];
    for (tasks, expected) in cases {
        let warnings = Problems(check(tasks).unwrap().1).to_string();
        assert!(warnings.contains(expected), "expected {expected:?} in {warnings:?}");
    }
}

#[test]
fn typed_fields_may_be_written_as_text_and_are_read_back_typed() {
    let written = json!({
        "name": "w", "version": "3", "timeoutSeconds": null, "failureWorkflow": "", "unknown": 1,
        "metadata": { "a2a.enabled": "true" }, "tasks": [looping("l", task("a", json!({ "optional": "true" })))],
    });
    let plan = Plan::load(&written, &Arc::default()).unwrap();
    assert!(
        plan.version == 3
            && plan.is_served
            && plan.failure_workflow.is_none()
            && plan.nodes[1].optional
    );
    let read_back = workflow_with_defaults(&written);
    let inner = &read_back["tasks"][0]["loopOver"][0];
    assert_eq!(
        [&read_back["version"], &inner["optional"], &inner["type"]],
        [&json!(3), &json!(true), &json!("SIMPLE")]
    );
}

#[test]
fn a_stored_definition_loads_even_if_it_would_now_be_refused() {
    let written = json!({ "name": "w", "tasks": typed("JSON_JQ_TRANSFORM", json!({})) });
    assert!(Plan::load(&written, &Arc::default()).is_ok());
}

#[test]
fn a_task_def_is_checked_and_can_be_registered_as_it_is_read_back() {
    let refusal = |def: Value| check_task_def(&def).unwrap_err().to_string();
    assert!(
        refusal(json!({ "name": "t", "retryLogic": "RANDOM" })).contains("must be one of FIXED")
    );
    assert!(
        refusal(json!({ "name": "t", "timeoutSeconds": 5, "responseTimeoutSeconds": 6 }))
            .contains("lower it")
    );
    let read_back = task_def_with_defaults(&json!({ "name": "t", "timeoutSeconds": 5 }));
    assert_eq!(check_task_def(&read_back), Ok("t".to_owned()));
}

#[test]
fn waits_are_read_as_people_write_them() {
    let spans = [
        ("30 seconds", 30),
        ("90s", 90),
        ("5 MINS", 300),
        ("1d 2h", 93_600),
        ("2 days 1 hr 1 sec", 176_401),
    ];
    for (text, seconds) in spans {
        assert_eq!(
            WaitFor::read(&json!(text), &Value::Null),
            Ok(WaitFor::Span(seconds * 1000)),
            "{text}"
        );
    }
    let midnight = 1_893_456_000;
    let times = [
        ("2030-01-01", 0),
        ("2030-01-01 09:00", 9),
        ("2030-01-01 09:00 UTC", 9),
        ("2030-01-01 09:00 PST", 17),
        ("2030-07-01 09:00 PST", 181 * 24 + 16),
        ("2030-01-01 09:00 GMT+04:00", 5),
        ("2030-01-01 09:00 Europe/Paris", 8),
        ("2030-01-01T09:00:00-01:00", 10),
    ];
    for (text, hours) in times {
        let expected = WaitFor::Time((midnight + hours * 3600) * 1000);
        assert_eq!(WaitFor::read(&Value::Null, &json!(text)), Ok(expected), "{text}");
    }
    assert!(WaitFor::read(&json!(30), &Value::Null).is_err());
    assert!(WaitFor::read(&Value::Null, &json!("2030-02-30")).is_err());
}

#[test]
fn what_would_be_too_deep_to_read_back_is_refused() {
    let deep = (0..122).fold(json!(1), |inner, _| json!([inner]));
    let refusal =
        check_task_def(&json!({ "name": "t", "inputTemplate": { "x": deep } })).unwrap_err();
    assert!(refusal.to_string().contains("120 levels"));
    assert!(check(json!([task("a", json!({ "unknown": deep }))])).is_err());
}

#[test]
fn data_gets_a_task_defs_secret_only_into_that_task_defs_own_queue() {
    let def = json!({ "name": "pay", "inputTemplate": { "key": "${workflow.secrets.KEY}" } });
    let defs = Arc::new(TaskDefs::from([("pay".to_owned(), def.clone())]));
    let plan_of =
        |task: &Value| Plan::load(&json!({ "name": "w", "tasks": [task] }), &defs).unwrap();
    let forked_gets_it = |task: &Value| {
        let node =
            plan_of(&json!({ "name": "a", "taskReferenceName": "a" })).dynamic_node(task).unwrap();
        node.template_defaults.unwrap().references().iter().any(|found| found.is_secret)
    };
    let for_workers = task("pay", json!({}));
    assert!(forked_gets_it(&for_workers) && !plan_of(&for_workers).reads_server_settings());
    for thief in
        [task("pay", json!({ "type": "HTTP" })), task("own", json!({ "taskDefinition": def }))]
    {
        assert!(!forked_gets_it(&thief) && plan_of(&thief).reads_server_settings(), "{thief}");
    }
}
