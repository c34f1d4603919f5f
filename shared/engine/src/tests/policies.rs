//! Retries, timeouts, and tasks that may fail.

use super::*;

fn governed(type_name: &str, def: Value) -> Value {
    task("a", type_name, json!({ "taskDefinition": def }))
}

fn delays(task: Value) -> Vec<Millis> {
    let mut story = Story::of([task]);
    while !story.run.status.is_final() {
        story.wait(story.task("a").spec.delay / 1000);
        match story.call("a").1 {
            Intent::Offer => story.fail("a"),
            _ => story.answer("a", Failure::retryable("busy")),
        }
    }
    story.run.tasks.iter().skip(1).map(|task| task.spec.delay / 1000).collect()
}

#[test]
fn retries_wait_as_the_task_def_says() {
    let def = |logic: &str| json!({ "retryCount": 4, "retryLogic": logic, "retryDelaySeconds": 3, "backoffScaleFactor": 2, "maxRetryDelaySeconds": 20 });
    assert_eq!(delays(governed("SIMPLE", def("FIXED"))), [3, 3, 3, 3]);
    assert_eq!(delays(governed("SIMPLE", def("LINEAR_BACKOFF"))), [6, 12, 18, 20]);
    assert_eq!(delays(governed("SIMPLE", def("EXPONENTIAL_BACKOFF"))), [3, 6, 12, 20]);
}

#[test]
fn a_task_without_a_task_def_retries_as_its_type_does() {
    assert_eq!(delays(task("a", "SIMPLE", json!({}))), [60, 60, 60]);
    assert_eq!(delays(task("a", "LLM_CHAT_COMPLETE", json!({}))), [2, 4, 6]);
    assert!(delays(task("a", "GET_AGENT_CARD", json!({}))).is_empty());
    assert!(delays(governed("LLM_CHAT_COMPLETE", json!({ "retryCount": 0 }))).is_empty());
}

#[test]
fn a_retry_waits_for_retry_after_and_a_terminal_failure_gets_none() {
    let mut story = Story::of([task("a", "LLM_CHAT_COMPLETE", json!({}))]);
    story.answer("a", Failure::retryable("slow down").with_retry_after(Some(30_000)));
    assert_eq!(story.effects.last(), Some(&Effect::Timer(story.now + 30_000)));
    story.wait(30);
    story.answer("a", Failure::terminal("bad key"));
    story.has_ended(RunStatus::Failed, "bad key");
    assert_eq!(story.tasks(), ["a FAILED", "a FAILED_WITH_TERMINAL_ERROR"]);
}

#[test]
fn each_timeout_policy_does_what_it_says() {
    let timed_out = |policy: &str| {
        let def = json!({ "timeoutSeconds": 10, "timeoutPolicy": policy, "retryCount": 1 });
        let mut story = Story::of([with(governed("SIMPLE", def), json!({ "optional": true }))]);
        story.wait(100);
        story.poll("a");
        story.wait(10);
        story
    };
    timed_out("TIME_OUT_WF")
        .has_ended(RunStatus::TimedOut, "within 10 s, the task's timeoutSeconds");
    assert_eq!(timed_out("RETRY").tasks(), ["a TIMED_OUT", "a SCHEDULED"]);
    assert_eq!(timed_out("ALERT_ONLY").tasks(), ["a IN_PROGRESS"]);
}

#[test]
fn a_task_that_nobody_polls_or_that_keeps_failing_runs_out_of_time() {
    let mut story = Story::of([governed("SIMPLE", json!({ "pollTimeoutSeconds": 5 }))]);
    story.wait(5);
    story.has_ended(RunStatus::TimedOut, "pollTimeoutSeconds");

    let def = json!({ "totalTimeoutSeconds": 15, "retryDelaySeconds": 10, "retryCount": 9, "timeoutPolicy": "RETRY" });
    let mut story = Story::of([governed("SIMPLE", def)]);
    for _ in 0..2 {
        story.fail("a");
        story.wait(10);
    }
    story.has_ended(RunStatus::TimedOut, "totalTimeoutSeconds");
}

#[test]
fn a_silent_worker_loses_its_task_but_a_heartbeat_keeps_it() {
    let mut story = Story::of([governed(
        "SIMPLE",
        json!({ "responseTimeoutSeconds": 10, "retryDelaySeconds": 0 }),
    )]);
    let first = story.poll("a");
    story.wait(8);
    let heartbeat =
        Update { extends_lease: true, ..Update::new(TaskStatus::InProgress, json!({})) };
    story.decide(|decision| decision.update(first, heartbeat)).unwrap();
    story.wait(8);
    assert_eq!(story.tasks(), ["a IN_PROGRESS"]);
    story.wait(2);
    story.update(first, TaskStatus::Completed, json!({ "late": true }));
    assert_eq!(story.tasks(), ["a TIMED_OUT", "a SCHEDULED"]);
}

#[test]
fn a_worker_that_hands_a_task_back_gets_it_again_after_its_callback() {
    let mut story = Story::of([simple("a")]);
    let task = story.poll("a");
    let later =
        Update { callback: 30_000, ..Update::new(TaskStatus::InProgress, json!({ "page": 1 })) };
    story.decide(|decision| decision.update(task, later)).unwrap();
    story.wait(29);
    assert!(story.run.calls.is_empty());
    story.wait(1);
    assert_eq!((story.poll("a"), story.task("a").poll_count), (task, 2));
}

#[test]
fn a_run_times_out_only_under_its_policy_and_counts_afresh_after_a_pause() {
    let story = |policy: &str| {
        let definition = json!({ "tasks": [task("a", "HUMAN", json!({}))], "timeoutSeconds": 60, "timeoutPolicy": policy });
        Story::new(definition, json!({}), Limits::default())
    };
    assert_eq!(story("ALERT_ONLY").run.next_deadline(), None);
    let mut story = story("TIME_OUT_WF");
    story.decide(|decision| decision.pause()).unwrap();
    story.wait(100);
    story.decide(|decision| decision.resume()).unwrap();
    story.wait(59);
    assert_eq!(story.run.status, RunStatus::Running);
    story.wait(1);
    story.has_ended(RunStatus::TimedOut, "timeoutSeconds, 60");
}

#[test]
fn a_wait_of_months_is_one_deadline_and_an_update_can_end_it() {
    let wait = task("a", "WAIT", json!({ "inputParameters": { "duration": "90 days" } }));
    let mut story = Story::of([wait.clone()]);
    assert!(!story.run.is_busy() && story.run.asking().next().is_none());
    story.wait(90 * 86_400 - 1);
    assert_eq!(story.run.status, RunStatus::Running);
    story.wait(1);
    story.has_ended(RunStatus::Completed, "");
    let mut story = Story::of([wait]);
    story.update(0, TaskStatus::Completed, json!({ "early": true }));
    assert_eq!(*story.run.output, json!({ "early": true }));
}

#[test]
fn a_timer_that_fires_early_is_set_again_and_a_stale_one_is_not() {
    let mut story =
        Story::of([task("a", "WAIT", json!({ "inputParameters": { "duration": "5s" } }))]);
    story.decide(|decision| decision.timer_fired(START + 5000));
    assert_eq!(story.effects, [Effect::Timer(START + 5000)]);
    story.decide(|decision| decision.timer_fired(START + 1));
    assert_eq!(story.effects, []);
}

#[test]
fn an_optional_failure_lets_the_run_complete_and_a_permissive_one_lets_it_go_on() {
    for (flag, first, ending) in [
        ("optional", "a COMPLETED_WITH_ERRORS", RunStatus::Completed),
        ("permissive", "a FAILED", RunStatus::Failed),
    ] {
        let mut story = Story::of([with(simple("a"), json!({ flag: true })), simple("b")]);
        story.fail("a");
        story.complete("b", json!({}));
        assert_eq!(
            (story.tasks(), story.run.status),
            (vec![first.to_owned(), "b COMPLETED".to_owned()], ending)
        );
    }
}

#[test]
fn enforced_schemas_fail_the_task_or_the_run() {
    let schema = json!({ "data": { "type": "object", "required": ["total"] } });
    let def = |key: &str| json!({ "enforceSchema": true, "retryCount": 0, key: schema });
    Story::of([governed("SIMPLE", def("inputSchema"))])
        .has_ended(RunStatus::Failed, "input breaks its schema");
    let mut story = Story::of([governed("SIMPLE", def("outputSchema"))]);
    story.complete("a", json!({}));
    story.has_ended(RunStatus::Failed, "\"total\" is a required property");
    let definition = json!({ "tasks": [task("a", "NOOP", json!({}))], "outputSchema": schema });
    Story::new(definition, json!({}), Limits::default())
        .has_ended(RunStatus::Failed, "output breaks its schema");
}

#[test]
fn a_task_defs_template_fills_absent_and_null_inputs() {
    let def =
        json!({ "inputTemplate": { "absent": "${workflow.workflowType}", "null": 1, "given": 1 } });
    let inputs = json!({ "inputParameters": { "null": "${workflow.input.none}", "given": 2 } });
    let story = Story::of([with(governed("SIMPLE", def), inputs)]);
    assert_eq!(*story.task("a").spec.input, json!({ "null": 1, "given": 2, "absent": "story" }));
}

#[test]
fn a_limited_call_begins_once_admitted_and_gives_its_room_back() {
    let mut story = Story::of([governed(
        "LLM_CHAT_COMPLETE",
        json!({ "concurrentExecLimit": 1, "timeoutSeconds": 5 }),
    )]);
    story.wait(60);
    story.answer("a", Outcome::Unchanged);
    assert_eq!((story.call("a").1, story.task("a").status), (Intent::Admit, TaskStatus::Scheduled));
    story.answer("a", Outcome::Completed(Value::Null));
    story.answer("a", Outcome::Completed(json!({})));
    assert_eq!(
        story.run.calls.values().map(|call| &call.intent).collect::<Vec<_>>(),
        [&Intent::Release]
    );
}

#[test]
fn a_result_that_comes_after_its_timeout_is_kept_as_evidence_once_and_decides_nothing() {
    let def = json!({ "timeoutSeconds": 5, "timeoutPolicy": "RETRY", "retryDelaySeconds": 0 });
    let mut story = Story::of([governed("LLM_CHAT_COMPLETE", def)]);
    let (first, _) = story.call("a");
    story.wait(5);
    for tokens in [12, 99] {
        story.decide(|decision| {
            decision.outcome(first, Outcome::Completed(json!({ "tokenUsed": tokens })))
        });
    }
    assert_eq!(story.tasks(), ["a TIMED_OUT", "a IN_PROGRESS"]);
    assert_eq!(story.run.tasks[0].late_output.as_deref(), Some(&json!({ "tokenUsed": 12 })));
}

#[test]
fn the_failure_workflow_starts_when_the_engine_fails_a_run_but_not_when_a_caller_ends_it() {
    let definition = json!({ "tasks": [simple("a")], "failureWorkflow": "${workflow.input.undo}" });
    let story = || Story::new(definition.clone(), json!({ "undo": "refund" }), Limits::default());
    let mut failed = story();
    failed.fail("a");
    let (&call, owed) = failed.run.calls.first_key_value().unwrap();
    assert_eq!(owed.intent, Intent::Compensate { name: "refund".to_owned(), version: None });
    assert_eq!(
        failed.run.output["conductor.failure_workflow"],
        json!(failure_run_id(failed.run.id, call))
    );
    let mut ended = story();
    ended.decide(|decision| decision.terminate(None)).unwrap();
    assert!(ended.run.is_over());
}

#[test]
fn time_in_which_a_run_stood_still_is_not_held_against_its_tasks() {
    let def = json!({ "pollTimeoutSeconds": 5, "totalTimeoutSeconds": 20, "retryDelaySeconds": 1 });
    let mut story = Story::of([governed("SIMPLE", def)]);
    story.fail("a");
    story.decide(|decision| decision.pause()).unwrap();
    story.wait(100);
    story.decide(|decision| decision.resume()).unwrap();
    story.poll("a");
    story.wait(20);
    story.has_ended(RunStatus::TimedOut, "totalTimeoutSeconds");
    story.decide(|decision| decision.retry(false)).unwrap();
    story.complete("a", json!({}));
    story.has_ended(RunStatus::Completed, "");
}
