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
    assert_eq!((story.task("ask").hold, story.made_calls()), (Hold::EarlierCall, 1));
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
