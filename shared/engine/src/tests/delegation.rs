//! Agents and child runs: what is sent again after a fault, and what is not.

use super::*;

fn agent(reference: &str, inputs: Value) -> Value {
    let inputs = with(json!({ "agentUrl": "http://agent.test", "text": "Review it." }), inputs);
    task(reference, "AGENT", json!({ "inputParameters": inputs }))
}

fn working(remote: &str) -> Outcome {
    Outcome::Working {
        remote: remote.to_owned(),
        output: json!({ "taskId": remote }),
        follow: Follow::Poll,
    }
}

fn impatient() -> Story {
    let def = json!({ "timeoutSeconds": 10, "timeoutPolicy": "RETRY", "retryDelaySeconds": 0 });
    Story::of([with(
        agent("a", json!({ "idempotencyKey": "k" })),
        json!({ "taskDefinition": def }),
    )])
}

impl Story {
    fn sent_id(&self, reference: &str) -> String {
        assert_eq!(self.call(reference).1, Intent::Send);
        self.run.message_id(self.task(reference))
    }

    fn cancels(&self) -> usize {
        self.run.calls.values().filter(|call| call.intent == Intent::Cancel).count()
    }
}

#[test]
fn the_cost_agent_fails_and_the_risk_finding_is_kept() {
    let branches =
        json!([[agent("risk", json!({}))], [agent("cost", json!({}))], [simple("other")]]);
    let definition = json!({ "tasks": fork(branches, &[]), "outputParameters": { "risk": "${risk.output.text}" } });
    let mut story = Story::new(definition, json!({}), Limits::default());
    story.answer("cost", Failure::terminal("refused"));
    story.has_ended(RunStatus::Failed, "refused");
    assert_eq!(story.open(), ["risk"]);
    story.answer("risk", working("r1"));
    story.answer("risk", Outcome::Completed(json!({ "text": "No rollback plan." })));
    assert_eq!(*story.run.output, json!({ "risk": "No rollback plan." }));
    assert!(story.run.is_over() && story.run.status == RunStatus::Failed);
}

#[test]
fn an_agent_that_was_not_yet_asked_when_its_sibling_failed_is_never_asked() {
    let broken = task("broken", "INLINE", json!({}));
    let story = Story::of(fork(json!([[agent("a", json!({}))], [broken]]), &[]));
    assert_eq!(story.task("a").status, TaskStatus::Canceled);
    assert!(!story.effects.iter().any(|effect| matches!(effect, Effect::Call(_))));
}

#[test]
fn the_message_id_survives_doubt_and_changes_after_a_confirmed_failure() {
    let mut story = Story::of([agent("a", json!({ "idempotencyKey": "order-7" }))]);
    story.answer("a", Failure::retryable("the connection dropped"));
    story.wait(2);
    assert_eq!(story.sent_id("a"), "order-7");
    story.answer("a", working("r1"));
    story.answer("a", Failure::retryable("the agent failed").confirmed());
    story.wait(4);
    assert_eq!((story.sent_id("a").as_str(), story.cancels()), ("order-7~1", 0));
}

#[test]
fn a_key_built_from_a_missing_or_empty_value_is_not_used() {
    let key = "${workflow.input.id}-risk";
    for inputs in [json!({ "idempotencyKey": key }), json!({ "message": { "messageId": key } })] {
        let started = |id| {
            let definition = json!({ "tasks": [agent("a", inputs.clone())] });
            Story::in_namespace("default", definition, json!({ "id": id }), Limits::default())
        };
        for story in [json!(null), json!(""), json!(" "), json!([]), json!({})].map(started) {
            assert_eq!(story.sent_id("a"), format!("a2a-{}.0", story.run.id));
        }
        assert_eq!(started(json!(0)).sent_id("a"), "0-risk");
    }
}

#[test]
fn after_a_timeout_the_next_attempt_settles_the_remote_task_first() {
    let timed_out = || {
        let mut story = impatient();
        story.answer("a", working("r1"));
        story.wait(10);
        assert_eq!(story.call("a").1, Intent::Cancel);
        story
    };
    let mut adopted = timed_out();
    adopted.answer("a", Outcome::Completed(json!({ "text": "It had just finished." })));
    adopted.has_ended(RunStatus::Completed, "");

    let mut cancelled = timed_out();
    cancelled.answer("a", Failure::new(TaskStatus::Canceled, "canceled").confirmed());
    assert_eq!(cancelled.sent_id("a"), "k~1");

    let mut forgotten = timed_out();
    forgotten.answer("a", Failure::terminal("no such task"));
    assert_eq!(forgotten.sent_id("a"), "k");

    let mut unreachable = timed_out();
    unreachable.answer("a", Failure::retryable("refused"));
    assert!(matches!(unreachable.call("a").1, Intent::Poll { .. }));
}

#[test]
fn failing_polls_are_counted_and_a_good_one_resets_the_count() {
    let mut story = Story::of([agent("a", json!({ "maxPollFailures": 2 }))]);
    for outcome in [
        working("r1"),
        Failure::retryable("503").into(),
        working("r1"),
        Failure::retryable("503").into(),
    ] {
        story.answer("a", outcome);
    }
    assert_eq!(story.tasks(), ["a IN_PROGRESS"]);
    story.answer("a", Failure::retryable("503"));
    story.has_ended(RunStatus::Failed, "maxPollFailures");
    assert_eq!(story.cancels(), 1);
}

#[test]
fn the_deadline_covers_the_send_and_a_task_revealed_late_is_cancelled() {
    let mut story = Story::of([agent("a", json!({ "maxDurationSeconds": 30 }))]);
    let (send, _) = story.call("a");
    story.wait(30);
    story.has_ended(RunStatus::Failed, "maxDurationSeconds");
    assert_eq!(story.cancels(), 0);
    story.decide(|decision| decision.outcome(send, working("r1")));
    assert_eq!(story.cancels(), 1);
}

#[test]
fn a_prompt_brings_the_poll_forward_even_if_it_comes_early() {
    let prompting =
        || Outcome::Working { remote: "r1".to_owned(), output: json!({}), follow: Follow::Hint };
    let at_once = Intent::Poll { first: 0, every: 3_600_000 };
    let story = || Story::of([agent("a", json!({ "pollIntervalSeconds": 3600 }))]);
    let mut on_time = story();
    on_time.answer("a", prompting());
    assert!(!on_time.run.is_busy());
    on_time.decide(|decision| decision.hint(0));
    assert_eq!(on_time.call("a").1, at_once);
    let mut early = story();
    early.decide(|decision| decision.hint(0));
    early.answer("a", prompting());
    assert_eq!(early.call("a").1, at_once);
}

#[test]
fn polls_slow_down_while_nothing_changes_unless_their_interval_is_written() {
    let interval_after = |seconds, keys| {
        let mut story = Story::of([agent("a", keys)]);
        story.answer("a", working("r1"));
        story.wait(seconds);
        story.answer("a", Outcome::Unchanged);
        match story.run.tasks[0].hold {
            Hold::Alarm(at) => at - story.run.updated,
            _ if let Intent::Poll { every, .. } = story.call("a").1 => every,
            _ => 0,
        }
    };
    let usual = [30, 200, 1_000, 80_000].map(|it| interval_after(it, json!({})));
    assert_eq!(usual, [5_000, 20_000, 100_000, 300_000]);
    assert_eq!(interval_after(80_000, json!({ "pollIntervalSeconds": 5 })), 5_000);
}

#[test]
fn a_child_whose_start_is_in_doubt_is_still_called_off() {
    let mut story =
        Story::of([task("a", "SUB_WORKFLOW", json!({ "subWorkflowParam": { "name": "child" } }))]);
    story.decide(|decision| decision.terminate(None)).unwrap();
    assert_eq!(story.cancels(), 1);
}

#[test]
fn only_what_is_overdue_is_sent_again() {
    let story = Story::of([agent("a", json!({}))]);
    let is_resent =
        |overdue| story.run.with_all_owed(Vec::new(), overdue).contains(&Effect::Call(0));
    assert!(is_resent(START) && !is_resent(START - 1));
}

#[test]
fn a_later_pass_and_a_follow_up_are_messages_of_their_own_under_one_key() {
    let keyed = json!({ "idempotencyKey": "k" });
    let follow_up = agent("b", with(keyed.clone(), json!({ "taskId": "r1" })));
    let mut story = Story::of([times("loop", 3, json!([agent("a", keyed)])), follow_up]);
    for expected in ["k", "k:a__2", "k:a__3"] {
        assert_eq!(story.sent_id("a"), expected);
        story.answer("a", Outcome::Completed(json!({})));
    }
    assert_eq!(story.sent_id("b"), "k:b");
}

#[test]
fn a_start_does_not_use_a_key_built_from_a_missing_value() {
    let key_of = |key: &str| {
        let inputs = json!({ "startWorkflow": { "name": "w", "idempotencyKey": key } });
        let story = Story::of([task("a", "START_WORKFLOW", json!({ "inputParameters": inputs }))]);
        story.task("a").spec.input["startWorkflow"]["idempotencyKey"].clone()
    };
    assert_eq!(key_of("${workflow.workflowType}-k"), "story-k");
    assert_eq!(key_of("${workflow.input.none}-k"), Value::Null);
}

#[test]
fn a_task_revealed_while_its_retry_waits_is_that_retrys_to_settle() {
    let def = json!({ "timeoutSeconds": 10, "timeoutPolicy": "RETRY" });
    let mut story = Story::of([with(agent("a", json!({})), json!({ "taskDefinition": def }))]);
    let (send, _) = story.call("a");
    story.wait(10);
    assert!(story.run.with_all_owed(Vec::new(), story.now).contains(&Effect::Call(send)));
    story.decide(|decision| decision.outcome(send, working("r1")));
    story.decide(|decision| decision.terminate(None)).unwrap();
    assert_eq!(story.cancels(), 1);
}

fn followed_by(follow: Follow) -> Outcome {
    Outcome::Working { remote: "r1".to_owned(), output: json!({}), follow }
}

#[test]
fn a_pushed_task_keeps_its_slow_poll_after_a_look_that_found_it_working() {
    let mut story = Story::of([agent("a", json!({ "pushBackstopPollSeconds": 40 }))]);
    for follow in [Follow::Push, Follow::Poll] {
        story.answer("a", followed_by(follow));
        assert_eq!(story.call("a").1, Intent::Poll { first: 40_000, every: 40_000 });
    }
}

#[test]
fn a_stream_is_listened_to_without_a_pause_and_a_cut_one_is_polled() {
    let mut story = Story::of([agent("a", json!({}))]);
    for (follow, first) in [(Follow::Stream, 0), (Follow::Stream, 0), (Follow::Poll, 5000)] {
        story.answer("a", followed_by(follow));
        assert_eq!(story.call("a").1, Intent::Poll { first, every: 5000 });
    }
}

#[test]
fn one_key_gives_each_namespace_a_message_id_of_its_own() {
    for inputs in [json!({ "idempotencyKey": "k" }), json!({ "message": { "messageId": "k" } })] {
        let sent = |namespace| {
            let definition = json!({ "tasks": [agent("a", inputs.clone())] });
            Story::in_namespace(namespace, definition, json!({}), Limits::default()).sent_id("a")
        };
        assert_eq!(sent("default"), "k");
        assert_eq!(sent("alpha"), sent("alpha"));
        assert!(sent("alpha").starts_with("k~") && sent("alpha") != sent("beta"));
    }
}

#[test]
fn a_join_whose_members_were_only_cancelled_terminates_the_run() {
    let ending = |second: TaskStatus| {
        let more = json!({ "permissive": true, "subWorkflowParam": { "name": "child" } });
        let branches = ["a", "b"].map(|name| [task(name, "SUB_WORKFLOW", more.clone())]);
        let mut story = Story::of(fork(json!(branches), &["a", "b"]));
        story.answer("a", Failure::new(TaskStatus::Canceled, "terminated").confirmed());
        story.answer("b", Failure::new(second, "ended").confirmed());
        (story.task("join").status, story.run.status)
    };
    assert_eq!(ending(TaskStatus::Canceled), (TaskStatus::Canceled, RunStatus::Terminated));
    assert_eq!(ending(TaskStatus::Failed), (TaskStatus::Failed, RunStatus::Failed));
}
