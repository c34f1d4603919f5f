//! Calls that wait for room or for a busy provider, and calls in doubt.

use convoke_calls::Fate;

use super::*;

fn asking(settings: &str) -> Story {
    let yaml = format!("steps: [{{id: ask, type: llm_call, prompt: Go., {settings}}}]");
    Story::flow(&yaml, json!({}))
}

fn busy() -> Failure {
    Failure::retryable("429").with_fate(Fate::Busy)
}

/// Fails each attempt until the run ends or `most` have failed. Gives the seconds that it took.
fn fail(story: &mut Story, most: usize, failure: impl Fn(&Value) -> Failure) -> u64 {
    let mut waited = 0;
    for _ in 0..most {
        let seconds = story.task("ask").spec.delay.div_ceil(1000);
        story.wait(seconds);
        waited += seconds;
        story.answer("ask", failure(&story.task("ask").spec.input["model"]));
        if story.run.status.is_final() {
            break;
        }
    }
    waited
}

#[test]
fn a_busy_provider_is_waited_out_for_ten_minutes_unless_retries_are_written() {
    for models in ["a/one", "[a/one, b/two]"] {
        let mut story = asking(&format!("model: {models}"));
        assert!((600..=630).contains(&fail(&mut story, 500, |_| busy())));
        story.has_ended(RunStatus::Failed, "429");
    }
    let mut story = asking("model: a/one, retries: 1");
    fail(&mut story, 500, |_| busy());
    assert_eq!(story.run.tasks.len(), 2);
}

#[test]
fn being_busy_uses_up_no_retry_and_buys_a_failing_fallback_no_more() {
    let mut story = asking("model: a/one");
    fail(&mut story, 6, |_| busy());
    fail(&mut story, 500, |_| Failure::retryable("500"));
    assert_eq!(story.run.tasks.len(), 6 + 4);

    let mut story = asking("model: [a/one, b/two]");
    fail(
        &mut story,
        500,
        |model| if model == "a/one" { busy() } else { Failure::retryable("empty") },
    );
    assert_eq!(story.run.tasks.len(), 2 * 4);
}

#[test]
fn time_spent_waiting_for_room_is_not_the_calls() {
    let mut story = asking("model: a/one, timeout: 5s, retries: 0");
    story.answer("ask", Failure::retryable("no room").with_fate(Fate::Deferred));
    story.wait(50);
    assert_eq!((story.task("ask").is_open(), story.task("ask").why()), (true, "no room"));
    let (call, _) = story.call("ask");
    assert!(story.decide(|decision| decision.start_clock(call)));
    story.wait(4);
    assert_eq!((story.task("ask").is_open(), &story.task("ask").reason), (true, &None));
    story.wait(1);
    story.has_ended(RunStatus::TimedOut, "within 5 s");
}

#[test]
fn a_call_that_a_crash_cut_off_is_made_again_by_its_attempt_and_both_are_paid() {
    let mut story = asking("model: a/one, retries: 0");
    let cost = |calls_in_doubt| Some(Usage { nanos: 7, calls_in_doubt, ..Usage::default() });
    let outcomes = [(Failure::interrupted().into(), 1), (Outcome::Completed(json!({})), 0)];
    for (outcome, in_doubt) in outcomes {
        let (call, _) = story.call("ask");
        story.decide(|decision| decision.outcome_at_cost(call, outcome, cost(in_doubt)));
    }
    story.has_ended(RunStatus::Completed, "");
    let usage = story.run.usage();
    assert_eq!((story.run.tasks.len(), usage.nanos, usage.calls_in_doubt), (1, 14, 1));
}

/// An agent whose call to a tool is lost in one of three ways.
fn in_doubt(on_doubt: &str, way: usize) -> Story {
    let tool = format!(
        "{{name: pay, http: 'http://a.test', timeout: 5s, retries: 3, on_doubt: {on_doubt}}}"
    );
    let mut story = Story::flow(
        &format!("steps: [{{id: work, type: agent, goal: Go., tools: [{tool}]}}]"),
        json!({}),
    );
    story.calls_tools(&[("pay", json!({ "amount": 240 }))]);
    match way {
        0 => story.answer("work:tool1", Failure::interrupted()),
        1 => story.answer("work:tool1", Failure::retryable("504").lost()),
        _ => story.wait(5),
    }
    story
}

#[test]
fn on_doubt_fail_ends_the_step_so_that_neither_a_retry_nor_the_model_repeats_the_call() {
    for way in 0..3 {
        let story = in_doubt("fail", way);
        story.has_ended(RunStatus::Failed, "may have taken effect");
        assert_eq!((story.run.outcome(), story.run.tasks.len()), (Some(Cause::InDoubt), 3));
    }
}

fn rule(story: &mut Story, approves: bool) {
    let task = story.number("work:tool1");
    let pending = story.run.pending_approval(&story.plan, task).unwrap();
    assert_eq!(pending.args, json!({ "amount": 240 }));
    let answer = Answer { approves, digest: Some(pending.digest), ..Answer::default() };
    let approver = Approver { actor: "ann", groups: &[], may_approve_anything: false };
    story.decide(|decision| decision.answer_approval(task, &approver, &answer)).unwrap();
}

#[test]
fn on_doubt_ask_repeats_the_call_only_after_a_yes() {
    for way in 0..3 {
        let mut story = in_doubt("ask", way);
        story.wait(3600);
        rule(&mut story, true);
        assert!(story.run.awaited_call(story.number("work:tool1")).is_some());

        let mut story = in_doubt("ask", way);
        rule(&mut story, false);
        story.has_ended(RunStatus::Failed, "ann said no");
    }
}

#[test]
fn a_call_that_succeeds_while_a_person_is_asked_is_not_made_again() {
    let mut story = in_doubt("ask", 2);
    let late = *story.run.calls.keys().next().unwrap();
    story.decide(|it| {
        it.outcome(late, Outcome::Completed(json!({ "response": { "body": "Paid." } })))
    });
    rule(&mut story, true);
    assert_eq!(story.results(), ["Paid."]);
}

#[test]
fn a_run_that_ends_around_a_guarded_call_has_left_a_doubt() {
    for (on_doubt, is_left) in [("repeat", false), ("fail", true)] {
        let mut story = asking(&format!("model: a/one, on_doubt: {on_doubt}"));
        story.decide(|decision| decision.cancel(None)).unwrap();
        assert_eq!(story.run.has_left_doubt(), is_left);
    }
}

#[test]
fn a_retry_that_waits_for_a_call_which_is_then_lost_is_guarded_too() {
    let mut story = asking("model: a/one, on_doubt: fail");
    let (call, _) = story.call("ask");
    story.decide(|decision| decision.cancel(None)).unwrap();
    story.decide(|decision| decision.retry(false)).unwrap();
    story.decide(|decision| decision.outcome(call, Failure::retryable("504").lost().into()));
    story.has_ended(RunStatus::Failed, "may have taken effect");
}

#[test]
fn a_child_that_goes_on_after_a_long_stop_has_its_whole_timeout_again() {
    let flow = "steps: [{ id: sub, type: subflow, flow_ref: job, timeout: 4s, retries: 1 }]";
    let mut story = Story::flow(flow, json!({}));
    let remote = RunId::derive(&["child"]).to_string();
    story.answer("sub", Outcome::Working { remote, output: json!({}), follow: Follow::Notice });
    story.decide(|it| it.cancel(None)).unwrap();
    story.wait(60);

    story.decide(|it| it.retry(true)).unwrap();
    story.wait(3);
    assert_eq!((story.call("sub").1, story.task("sub").retry_count), (Intent::RetryChild, 0));
    story.wait(1);
    assert_eq!(story.task("sub").retry_count, 1);
}
