//! `streaming`, and what it falls back to.

use convoke_calls::Follow;

use super::agent::{answered, poll, said, send};
use super::*;

fn streaming() -> Value {
    json!({"streaming": true})
}

fn status(state: &str) -> Value {
    json!({"kind": "status-update", "taskId": "t1", "contextId": "c1", "status": {"state": state}})
}

fn chunk(text: &str) -> Value {
    let artifact = json!({"artifactId": "a", "parts": [{"kind": "text", "text": text}]});
    json!({"kind": "artifact-update", "taskId": "t1", "artifact": artifact, "append": true})
}

fn long_lived() -> Calls {
    calls(Settings { is_long_lived: true, ..Settings::default() }, &[])
}

fn working() -> Reply {
    Reply::result(remote_task("working"))
}

#[track_caller]
fn followed(outcome: Outcome) -> Follow {
    match outcome {
        Outcome::Working { remote, follow, .. } if remote == "t1" => follow,
        other => panic!("not working: {other:?}"),
    }
}

/// Polls once if the send did not hear the end, as the engine would.
async fn to_the_end(calls: &Calls, agent: &Mock, more: Value) -> Outcome {
    match calls.call(send(agent, more.clone())).await {
        Outcome::Working { .. } => calls.call(poll(agent, more)).await,
        ended => ended,
    }
}

#[tokio::test]
async fn the_id_is_reported_while_the_stream_goes_on_and_the_next_call_hears_the_rest() {
    let rest = Then::Released(vec![chunk("ho"), status("completed")]);
    let agent =
        Mock::agent([Reply::stream(&[remote_task("submitted"), chunk("ec")]).then(rest)]).await;
    let calls = long_lived();
    assert_eq!(followed(calls.call(send(&agent, streaming())).await), Follow::Stream);
    agent.release.notify_one();
    assert_eq!(completed(calls.call(poll(&agent, streaming())).await)["text"], "echo");
    assert_eq!(agent.methods(), ["message/stream"]);
    assert_eq!(agent.last().header("accept"), Some("text/event-stream"));
}

#[tokio::test]
async fn another_process_subscribes_and_then_asks_for_the_chunks_that_it_missed() {
    let (tail, whole) =
        (Reply::stream(&[chunk("ho"), status("completed")]), answered(json!([{"text": "echo"}])));
    let agent = Mock::agent([working(), tail, whole]).await;
    assert_eq!(completed(perform(poll(&agent, streaming())).await)["text"], "echo");
    assert_eq!(agent.methods(), ["tasks/get", "tasks/resubscribe", "tasks/get"]);
}

#[tokio::test]
async fn a_stream_that_is_cut_midway_falls_back_to_polling_and_loses_no_text() {
    for then in [Then::Cut, Then::End, Then::Endlessly(": ping\n\n")] {
        let half = Reply::stream(&[status("working"), chunk("ec")]).then(then);
        let agent = Mock::agent([half, answered(json!([{"text": "echo"}]))]).await;
        assert_eq!(completed(to_the_end(&long_lived(), &agent, streaming()).await)["text"], "echo");
        assert_eq!(agent.methods(), ["message/stream", "tasks/get"]);
    }
}

#[tokio::test]
async fn a_stream_that_falls_silent_is_checked_by_a_poll() {
    let silent = Reply::stream(&[remote_task("working")]).then(Then::Silence);
    let agent = Mock::agent([silent, working(), answered(json!([{"text": "echo"}]))]).await;
    let calls = long_lived();
    let brief = Request { time_left: Duration::from_millis(30), ..poll(&agent, streaming()) };
    assert_eq!(followed(calls.call(send(&agent, streaming())).await), Follow::Stream);
    assert_eq!(followed(calls.call(brief.clone()).await), Follow::Stream);
    assert_eq!(completed(calls.call(brief).await)["text"], "echo");
    assert_eq!(agent.methods(), ["message/stream", "tasks/get", "tasks/get"]);
}

#[tokio::test]
async fn a_refused_subscription_leaves_the_task_to_polls_at_their_own_pace() {
    let agent = Mock::agent([working(), Reply::error(-32004), working()]).await;
    assert_eq!(followed(perform(poll(&agent, streaming())).await), Follow::Poll);
}

#[tokio::test]
async fn an_agent_that_does_not_stream_is_sent_to_plainly() {
    let done = || answered(json!([{"text": "echo"}]));
    let says_so = Mock::with_card(json!({"name": "blue", "url": "SELF"}), [done()]).await;
    completed(perform(send(&says_so, streaming())).await);
    assert_eq!(says_so.methods(), ["message/send"]);

    let refuses = Mock::agent([Reply::error(-32004), done()]).await;
    completed(perform(send(&refuses, streaming())).await);
    assert_eq!(refuses.methods(), ["message/stream", "message/send"]);
}

#[tokio::test]
async fn a_stream_may_be_one_message_but_not_nothing() {
    let agent =
        Mock::agent([Reply::stream(&[said("agent", "a", "Hello.")]), Reply::stream(&[])]).await;
    assert_eq!(completed(perform(send(&agent, streaming())).await)["text"], "Hello.");
    assert!(
        retryable(perform(send(&agent, streaming())).await, "before it named a task")
            .is_transient()
    );
    assert_eq!(agent.methods(), ["message/stream"; 2]);
}

#[tokio::test]
async fn a_follow_ups_stream_is_heard_past_the_question_that_it_answers() {
    let rest = Then::Released(vec![chunk("new"), status("completed")]);
    let asking = Reply::stream(&[remote_task("input-required")]).then(rest);
    let agent = Mock::agent([asking, answered(json!([{"text": "old and new"}]))]).await;
    let (calls, more) = (long_lived(), with(streaming(), json!({"taskId": "t1"})));
    assert_eq!(followed(calls.call(send(&agent, more.clone())).await), Follow::Stream);
    agent.release.notify_one();
    assert_eq!(completed(calls.call(poll(&agent, more)).await)["text"], "old and new");
}

#[tokio::test]
async fn a_streamed_answer_is_held_to_the_schema() {
    let agent =
        Mock::agent([Reply::stream(&[chunk("{\"n\":"), chunk("1}"), status("completed")])]).await;
    let more = with(streaming(), json!({"outputSchema": {"required": ["severity"]}}));
    assert!(retryable(to_the_end(&long_lived(), &agent, more).await, "severity").confirmed);
}

#[tokio::test]
async fn the_agent_is_asked_after_its_stream_only_if_that_completed_with_nothing() {
    let remark = said("agent", "a", "Fine.");
    for (events, reason, methods) in [
        (vec![status("working"), remark, status("completed")], "Fine.", 1),
        (vec![status("failed")], "gave no reason", 1),
        (vec![status("completed")], "Kept.", 2),
    ] {
        let agent =
            Mock::agent([Reply::stream(&events), answered(json!([{"text": "Kept."}]))]).await;
        let outcome = to_the_end(&long_lived(), &agent, streaming()).await;
        assert!(format!("{outcome:?}").contains(reason), "{outcome:?}");
        assert_eq!(agent.methods().len(), methods);
    }
}
