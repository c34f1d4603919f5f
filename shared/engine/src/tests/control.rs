//! Pause, retry, restart, rerun and skip.

use super::*;

fn rerun(story: &mut Story, reference: &str, task_input: Option<Value>) {
    let from = Some(story.number(reference));
    story
        .decide(|decision| decision.rerun(Rerun { from, task_input, ..Rerun::default() }))
        .unwrap();
}

#[test]
fn a_paused_run_lets_open_tasks_finish_and_schedules_nothing() {
    let mut story = Story::of([simple("a"), simple("b")]);
    story.decide(|decision| decision.pause()).unwrap();
    story.complete("a", json!({}));
    assert_eq!(story.tasks(), ["a COMPLETED"]);
    assert!(!story.run.is_busy());
    story.decide(|decision| decision.resume()).unwrap();
    assert_eq!(story.open(), ["b"]);
    assert!(matches!(story.decide(|decision| decision.resume()), Err(Refusal::Conflict(_))));
}

#[test]
fn a_retry_repeats_nothing_finished_and_reopens_the_join_and_the_loop() {
    let body = fork(json!([[simple("done")], [simple("broken")], [simple("slow")]]), &[]);
    let mut story = Story::of([times("loop", 1, json!(body)), simple("after")]);
    story.complete("done", json!({ "n": 1 }));
    story.fail("broken");
    story.decide(|decision| decision.retry(false)).unwrap();
    assert_eq!(story.open(), ["loop", "join__1", "broken__1", "slow__1"]);
    ["broken", "slow", "after"]
        .into_iter()
        .for_each(|reference| story.complete(reference, json!({})));
    story.has_ended(RunStatus::Completed, "");
    assert!(story.decide(|decision| decision.retry(false)).is_err());
}

#[test]
fn retrying_a_permissive_task_does_not_repeat_what_followed_it() {
    let mut story = Story::of([with(simple("a"), json!({ "permissive": true })), simple("b")]);
    story.fail("a");
    story.complete("b", json!({}));
    story.decide(|decision| decision.retry(false)).unwrap();
    story.complete("a", json!({}));
    story.has_ended(RunStatus::Completed, "");
    assert_eq!(story.tasks(), ["a FAILED", "b COMPLETED", "a COMPLETED"]);
}

#[test]
fn a_restart_begins_afresh_and_asks_a_keyed_agent_for_a_new_answer() {
    let set = task(
        "set",
        "SET_VARIABLE",
        json!({ "inputParameters": { "seen": "x${workflow.variables.seen}" } }),
    );
    let ask = task("ask", "AGENT", json!({ "inputParameters": { "idempotencyKey": "k" } }));
    let definition = json!({ "tasks": [set, ask], "variables": { "seen": "" } });
    let mut story = Story::new(definition, json!({}), Limits::default());
    let start = story.run.start.clone();
    assert!(story.decide(|decision| decision.restart(start.clone())).is_err());
    story.answer("ask", Outcome::Completed(json!({})));
    story.decide(|decision| decision.restart(start)).unwrap();
    assert_eq!(story.tasks(), ["set COMPLETED", "ask IN_PROGRESS"]);
    assert_eq!(
        (&story.run.variables["seen"], story.run.message_id(story.task("ask"))),
        (&json!("x"), "k~1".to_owned())
    );
}

#[test]
fn a_rerun_from_a_branch_keeps_the_finished_sibling_and_joins_again() {
    let [fork, join] = fork(json!([[simple("a"), simple("b")], [simple("sibling")]]), &[]);
    let mut story = Story::of([fork, join, simple("after")]);
    ["a", "b", "sibling", "after"]
        .into_iter()
        .for_each(|reference| story.complete(reference, json!({ "n": 1 })));
    rerun(&mut story, "b", Some(json!({ "again": true })));
    assert_eq!(
        (story.open(), &*story.task("b").spec.input),
        (vec!["join".to_owned(), "b".to_owned()], &json!({ "again": true }))
    );
    story.complete("b", json!({ "n": 2 }));
    assert_eq!(*story.task("join").output, json!({ "b": { "n": 2 }, "sibling": { "n": 1 } }));
    assert_eq!(story.open(), ["after"]);
}

#[test]
fn a_rerun_from_the_middle_of_a_loop_goes_on_from_that_pass() {
    let mut story = Story::of([times("loop", 3, json!([simple("a")]))]);
    (1..4).for_each(|n| story.complete("a", json!({ "n": n })));
    rerun(&mut story, "a__2", None);
    (8..10).for_each(|n| story.complete("a", json!({ "n": n })));
    let pass = |n| json!({ "a": { "n": n } });
    assert_eq!(
        *story.task("loop").output,
        json!({ "iteration": 3, "1": pass(1), "2": pass(8), "3": pass(9) })
    );
    story.has_ended(RunStatus::Completed, "");
}

#[test]
fn a_task_is_skipped_only_before_it_is_scheduled() {
    let mut story = Story::of([simple("a"), simple("b"), simple("c")]);
    assert!(matches!(story.decide(|decision| decision.skip("a", None)), Err(Refusal::Conflict(_))));
    assert!(matches!(story.decide(|decision| decision.skip("z", None)), Err(Refusal::NotFound(_))));
    story.decide(|decision| decision.skip("b", None)).unwrap();
    story.complete("a", json!({}));
    assert_eq!(story.tasks(), ["a COMPLETED", "b SKIPPED", "c SCHEDULED"]);
}

#[test]
fn a_repeated_reply_answers_one_question_only() {
    let mut story = Story::of([task("a", "HUMAN", json!({})), task("b", "HUMAN", json!({}))]);
    let watcher = TaskId { run: RunId::derive(&["watcher"]), task: 3 };
    story.decide(|decision| decision.watch(watcher));
    story.decide(|decision| decision.reply("m1", json!({}), true)).unwrap();
    assert_eq!(story.effects, [Effect::Summarize, Effect::Hint(watcher)]);
    story.decide(|decision| decision.reply("m1", json!({}), true)).unwrap();
    assert_eq!(story.open(), ["b"]);
}

#[test]
fn an_event_that_names_no_task_is_refused_rather_than_applied() {
    assert!(Run::new(RunId::derive(&["x"])).fold(&Event::Passed(0), START).is_err());
}

#[test]
fn what_a_rerun_adds_to_an_input_survives_a_retry() {
    let mut story = Story::of([task("a", "SIMPLE", json!({}))]);
    story.complete("a", json!({}));
    rerun(&mut story, "a", Some(json!({ "extra": 1 })));
    story.fail("a");
    assert_eq!(
        (story.task("a").retry_count, &*story.task("a").spec.input),
        (1, &json!({ "extra": 1 }))
    );
}

#[test]
fn a_retry_takes_a_success_that_came_after_the_cancel_and_not_a_failure() {
    let retried_after = |outcome: Outcome| {
        let pay = task(
            "pay",
            "HTTP",
            json!({ "inputParameters": { "uri": "http://bank.test", "method": "POST" } }),
        );
        let mut story = Story::of([pay]);
        let (call, _) = story.call("pay");
        story.decide(|decision| decision.cancel(None)).unwrap();
        story.decide(|decision| decision.outcome(call, outcome));
        story.decide(|decision| decision.retry(false)).unwrap();
        story
    };
    let story = retried_after(Outcome::Completed(json!({ "paid": 1 })));
    assert_eq!(
        (story.run.status, &*story.run.output),
        (RunStatus::Completed, &json!({ "paid": 1 }))
    );
    let story = retried_after(Failure::retryable("503").with_output(json!({ "paid": 0 })).into());
    assert_eq!(story.call("pay").1, Intent::Perform);
}
