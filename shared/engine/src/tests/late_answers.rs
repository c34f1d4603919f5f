//! A call that outlives its attempt is not paid for again.

use super::*;

const ASK: &str = "model: [openai/first, anthropic/second]
steps:
  - {id: ask, type: llm_call, prompt: Hello, timeout: 10s, retries: 1}";

fn reply(content: &str) -> Outcome {
    Outcome::Completed(json!({ "content": content }))
}

impl Story {
    fn cancel_and_retry(&mut self) {
        self.decide(|decision| decision.cancel(None)).unwrap();
        self.decide(|decision| decision.retry(false)).unwrap();
    }

    fn model(&self) -> String {
        self.task("ask").model().unwrap()
    }

    fn made_calls(&self) -> CallNo {
        self.run.next_call
    }
}

#[test]
fn a_retry_takes_the_answer_that_came_after_the_cancel() {
    let mut story = Story::flow(ASK, json!({}));
    let (call, _) = story.call("ask");
    story.decide(|decision| decision.cancel(None)).unwrap();
    story.decide(|decision| decision.outcome(call, reply("Late")));
    story.decide(|decision| decision.retry(false)).unwrap();
    story.has_ended(RunStatus::Completed, "");
    assert_eq!((story.made_calls(), story.model().as_str()), (1, "openai/first"));
}

#[test]
fn a_retry_waits_for_the_call_that_is_still_under_way_however_often_it_is_cancelled() {
    let mut story = Story::flow(ASK, json!({}));
    let (call, _) = story.call("ask");
    story.cancel_and_retry();
    story.cancel_and_retry();
    assert_eq!(
        (story.task("ask").hold, story.made_calls()),
        (Hold::EarlierCall(Some(START + 10_000)), 1)
    );
    assert!(story.effects.contains(&Effect::Call(call)));
    story.decide(|decision| decision.outcome(call, reply("Late")));
    story.has_ended(RunStatus::Completed, "");
    assert_eq!((story.made_calls(), &story.run.output["content"]), (1, &json!("Late")));
}

#[test]
fn a_cancel_does_not_move_on_to_the_fallback_and_a_call_that_was_never_made_is_made() {
    let mut story = Story::flow(ASK, json!({}));
    let (call, _) = story.call("ask");
    story.cancel_and_retry();
    story.decide(|decision| decision.outcome(call, Outcome::Unchanged));
    assert_eq!((story.made_calls(), story.model().as_str()), (2, "openai/first"));
    story.answer("ask", Failure::retryable("503"));
    assert_eq!((story.made_calls(), story.model().as_str()), (3, "anthropic/second"));
}

#[test]
fn the_next_round_takes_any_models_late_answer() {
    let mut story = Story::flow(ASK, json!({}));
    let (first, _) = story.call("ask");
    story.wait(10);
    assert_eq!((story.made_calls(), story.model().as_str()), (2, "anthropic/second"));
    story.decide(|decision| decision.outcome(first, reply("Late")));
    story.wait(10);
    story.wait(5);
    story.has_ended(RunStatus::Completed, "");
    assert_eq!(story.made_calls(), 2);
}

#[test]
fn a_late_answer_that_failed_an_attempt_is_not_taken_again() {
    let schema = json!({ "type": "object", "required": ["response"] });
    let def = json!({ "retryDelaySeconds": 0, "enforceSchema": true, "outputSchema": schema });
    let inputs = json!({ "uri": "http://shop.test", "method": "GET" });
    let mut story = Story::of([task(
        "ask",
        "HTTP",
        json!({ "inputParameters": inputs, "taskDefinition": def }),
    )]);
    let (call, _) = story.call("ask");
    story.cancel_and_retry();
    story.decide(|decision| decision.outcome(call, reply("No response")));
    assert_eq!(story.tasks(), ["ask CANCELED", "ask FAILED", "ask IN_PROGRESS"]);
    assert_eq!(story.made_calls(), 2);
}

#[test]
fn an_answer_that_was_cancelled_while_it_waited_for_approval_is_shown_again_and_not_asked_again() {
    let mut story =
        Story::flow(&format!("hooks: [{{after: model_call, then: ask}}]\n{ASK}"), json!({}));
    story.answer("ask", reply("Checked"));
    story.cancel_and_retry();
    let pending = story.run.pending_approval(&story.plan, story.number("ask")).unwrap();
    assert_eq!((story.made_calls(), pending.output), (1, Some(&json!({ "content": "Checked" }))));
}

#[test]
fn the_wait_for_a_cancelled_call_ends_with_its_timeout_and_a_kill_spares_it() {
    let mut story = Story::flow(ASK, json!({}));
    story.wait(4);
    story.cancel_and_retry();
    story.wait(5);
    assert_eq!(story.made_calls(), 1);
    story.wait(1);
    assert_eq!(story.made_calls(), 2);
    story.decide(|decision| decision.kill(None)).unwrap();
    story.decide(|decision| decision.retry(false)).unwrap();
    assert_eq!(story.made_calls(), 3);
}

#[test]
fn a_late_answer_is_taken_past_an_attempt_that_failed_on_its_own_call() {
    let mut story = Story::flow(ASK, json!({}));
    let (first, _) = story.call("ask");
    story.wait(10);
    story.answer("ask", Failure::retryable("503"));
    story.decide(|decision| decision.outcome(first, reply("Late")));
    story.wait(5);
    story.has_ended(RunStatus::Completed, "");
    assert_eq!(story.made_calls(), 2);
}

#[test]
fn another_models_late_answer_is_taken_unless_a_hook_would_be_misled() {
    for (hooks, calls) in [("", 2), ("hooks: [{after: model_call, then: allow}]", 3)] {
        let mut story = Story::flow(&format!("{hooks}\n{ASK}"), json!({}));
        story.wait(10);
        let (second, _) = story.call("ask");
        story.wait(10);
        story.decide(|decision| decision.outcome(second, reply("Late")));
        story.wait(5);
        assert_eq!((story.model().as_str(), story.made_calls()), ("openai/first", calls));
    }
}

fn checked_after(task: Value) -> Story {
    let metadata = json!({ "hooks": [{ "after": "task", "then": "ask" }] });
    Story::new(json!({ "tasks": [task], "metadata": metadata }), json!({}), Limits::default())
}

fn async_request() -> Value {
    let def = json!({ "timeoutSeconds": 10, "timeoutPolicy": "RETRY", "retryDelaySeconds": 1 });
    let inputs = json!({ "uri": "http://shop.test", "method": "POST" });
    task(
        "ask",
        "HTTP",
        json!({ "inputParameters": inputs, "taskDefinition": def, "asyncComplete": true }),
    )
}

fn agent() -> Value {
    task(
        "ask",
        "AGENT",
        json!({ "inputParameters": { "agentUrl": "http://agent.test", "text": "Go." } }),
    )
}

#[test]
fn a_late_acknowledgement_serves_one_attempt_only() {
    let mut story = Story::of([async_request()]);
    let (first, _) = story.call("ask");
    story.wait(10);
    story.decide(|decision| decision.outcome(first, reply("Accepted")));
    story.wait(1);
    assert_eq!((story.task("ask").hold, story.made_calls()), (Hold::Update, 1));
    story.wait(10);
    story.wait(1);
    assert_eq!(story.made_calls(), 2);
}

#[test]
fn work_of_any_kind_that_was_cancelled_while_a_hook_checked_it_is_not_done_again() {
    for written in [async_request(), agent(), simple("ask")] {
        let mut story = checked_after(written);
        story.update(0, TaskStatus::Completed, json!({ "done": true }));
        let calls = story.made_calls();
        story.cancel_and_retry();
        let pending = story.run.pending_approval(&story.plan, story.number("ask")).unwrap();
        assert_eq!((story.made_calls(), pending.output), (calls, Some(&json!({ "done": true }))));
    }
}

#[test]
fn a_retry_takes_over_an_agents_answer_or_its_task_and_sends_nothing() {
    let retried = |outcome: Outcome| {
        let mut story = Story::of([agent()]);
        let (send, _) = story.call("ask");
        story.cancel_and_retry();
        assert_eq!(story.made_calls(), 1);
        story.decide(|decision| decision.outcome(send, outcome));
        story
    };
    let answered = retried(reply("Late"));
    assert_eq!((answered.run.status, answered.made_calls()), (RunStatus::Completed, 1));
    let followed =
        retried(Outcome::Working { remote: "r1".into(), output: json!({}), follow: Follow::Poll });
    assert!(matches!(followed.call("ask").1, Intent::Poll { .. }) && followed.made_calls() == 2);
    assert_eq!(followed.task("ask").remote_id(), Some("r1"));
}
