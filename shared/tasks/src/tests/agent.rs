use convoke_calls::Follow;

use super::*;

pub(super) fn send(agent: &Mock, more: Value) -> Request {
    request(CallKind::Agent, with(json!({"agentUrl": agent.url, "text": "Review it."}), more))
}

pub(super) fn poll(agent: &Mock, more: Value) -> Request {
    Request { action: Action::Poll { remote: "t1".into() }, ..send(agent, more) }
}

pub(super) fn answered(parts: Value) -> Reply {
    let artifacts = json!({"artifacts": [{"artifactId": "a", "parts": parts}]});
    Reply::result(with(remote_task("completed"), artifacts))
}

pub(super) fn said(role: &str, id: &str, text: &str) -> Value {
    json!({"kind": "message", "messageId": id, "role": role, "parts": [{"kind": "text", "text": text}]})
}

#[tokio::test]
async fn a_send_does_not_block_and_polls_repeat_its_output_until_the_answer() {
    let busy = json!({"status": {"state": "working", "message": said("agent", "a", "Reading.")}});
    let data = json!([{"kind": "data", "data": {"ledger": -9_007_199_254_740_997_i64}}]);
    let agent = Mock::agent([
        Reply::result(remote_task("working")),
        Reply::result(with(remote_task("working"), busy)),
        answered(data.clone()),
    ])
    .await;
    let output = json!({"state": "working", "taskId": "t1", "contextId": "c1"});
    let working = Outcome::Working { remote: "t1".into(), output, follow: Follow::Poll };

    assert_eq!(perform(send(&agent, json!({"historyLength": "2"}))).await, working);
    let sent = agent.last().body;
    assert_eq!(sent["params"]["message"], said("user", "message-1", "Review it."));
    assert_eq!(sent["params"]["configuration"], json!({"blocking": false, "historyLength": 2}));

    assert_eq!(perform(poll(&agent, json!({}))).await, working);
    let output = completed(perform(poll(&agent, json!({}))).await);
    assert_eq!((&output["artifacts"][0]["parts"], output.get("text")), (&data, None));
    assert_eq!((&output["task"]["id"], &output["a2aStartedAt"]), (&json!("t1"), &json!(STARTED)));
    assert_eq!(agent.methods(), ["message/send", "tasks/get", "tasks/get"]);
}

#[tokio::test]
async fn an_answer_is_found_in_the_status_the_history_or_a_bare_message() {
    let answer = said("agent", "a", "Ship it.");
    for result in [
        with(remote_task(""), json!({"status": {"state": "completed", "message": answer}})),
        with(remote_task("completed"), json!({"history": [said("user", "u", "Go?"), answer]})),
        answer.clone(),
    ] {
        let agent = Mock::agent([Reply::result(result)]).await;
        assert_eq!(completed(perform(send(&agent, json!({}))).await)["text"], "Ship it.");
    }
}

#[tokio::test]
async fn only_the_agents_own_verdict_confirms_a_failure() {
    use TaskStatus::{Canceled, Failed, FailedWithTerminalError as ForGood};
    for (reply, status, reason, confirmed) in [
        (Reply::result(remote_task("failed")), Failed, "failed its task t1", true),
        (Reply::result(remote_task("rejected")), Failed, "rejected", true),
        (Reply::result(remote_task("canceled")), Canceled, "canceled", true),
        (Reply::error(-32603), Failed, "-32603", false),
        (Reply::error(-32602), ForGood, "-32602", false),
        (Reply::error(-32001), ForGood, "forgot its task t1", false),
        (Reply::new(503, json!("busy")), Failed, "503", false),
        (Reply::new(401, json!("")), ForGood, "`headers`", false),
        (Reply::new(307, json!("")).header("location", "/there"), ForGood, "redirect", false),
        (Reply::ok(json!("<html>")), Failed, "did not answer with", false),
        (Reply::ok(json!("x".repeat(10_001))), ForGood, "limit of 10000 bytes", false),
    ] {
        let agent = Mock::agent([reply]).await;
        let failure = failed(perform(poll(&agent, json!({}))).await, status, reason);
        assert_eq!((failure.confirmed, failure.output.is_some()), (confirmed, confirmed));
        assert_eq!(agent.calls().len(), 1, "{reason}");
    }
}

#[tokio::test]
async fn an_agent_that_speaks_only_1_0_is_asked_in_0_3_once() {
    let task = json!({"id": "t1", "status": {"state": "TASK_STATE_COMPLETED"},
        "artifacts": [{"artifactId": "a", "parts": [{"text": "Fine."}]}]});
    let agent = Mock::agent([Reply::error(-32601), Reply::result(json!({"task": task}))]).await;
    let calls = calls(Settings::default(), &[]);
    let parts = json!({"parts": [{"kind": "data", "data": {"n": 1}}, {"text": "Hi."}]});

    let output = completed(calls.call(send(&agent, parts)).await);
    assert_eq!(output["artifacts"][0]["parts"], json!([{"kind": "text", "text": "Fine."}]));
    let sent = agent.last();
    assert_eq!(sent.header("a2a-version"), Some("1.0"));
    assert_eq!(
        sent.body["params"]["message"]["parts"],
        json!([{"data": {"n": 1}}, {"text": "Hi."}])
    );

    completed(calls.call(poll(&agent, json!({}))).await);
    assert_eq!(agent.methods(), ["message/send", "SendMessage", "GetTask"]);
}

#[tokio::test]
async fn a_cancel_that_loses_the_race_reports_the_answer() {
    let agent = Mock::agent([Reply::error(-32002), answered(json!([{"text": "Done."}]))]).await;
    let action = Action::Cancel { remote: "t1".into() };
    assert_eq!(
        completed(perform(Request { action, ..send(&agent, json!({})) }).await)["text"],
        "Done."
    );
    assert_eq!(agent.methods(), ["tasks/cancel", "tasks/get"]);
}

#[tokio::test]
async fn cancel_agent_gives_the_task_and_fails_on_a_finished_one() {
    let agent = Mock::agent([Reply::result(remote_task("canceled")), Reply::error(-32002)]).await;
    let cancel = request(CallKind::CancelAgent, json!({"agentUrl": agent.url, "taskId": "t1"}));
    assert_eq!(completed(perform(cancel.clone()).await), json!({"task": remote_task("canceled")}));
    retryable(perform(cancel).await, "-32002");
}

#[tokio::test]
async fn an_output_schema_judges_the_data_or_else_the_text() {
    let schema = json!({"outputSchema": {"type": "object", "required": ["severity"]}});
    let agent = Mock::agent([
        answered(json!([{"text": "See the data."}, {"data": {"severity": "low"}}])),
        answered(json!([{"text": "```json\n{\"severity\":"}, {"text": " \"low\"}\n```"}])),
        Reply::result(remote_task("input-required")),
        answered(json!([{"text": "No idea."}])),
    ])
    .await;
    for data in [json!({"severity": "low"}), json!({"severity": "low"}), Value::Null] {
        assert_eq!(completed(perform(send(&agent, schema.clone())).await)["data"], data);
    }
    let failure = retryable(perform(send(&agent, schema)).await, "outputSchema");
    assert!(failure.confirmed);
    assert_eq!(failure.output.unwrap()["text"], "No idea.");
}

#[tokio::test]
async fn bad_input_fails_for_good_before_anything_is_sent() {
    let agent = Mock::agent([Reply::result(remote_task("completed"))]).await;
    for (input, reason) in [
        (json!({"outputSchema": {"type": "thing"}}), "outputSchema"),
        (json!({"streaming": "often"}), "streaming"),
        (json!({"agentEndpoint": "rpc"}), "agentEndpoint"),
        (json!({"text": null}), "nothing to send"),
        (json!({"parts": [{"kind": "text"}]}), "parts[0]"),
        (json!({"agentType": "bedrock"}), "bedrock"),
        (json!({"agentUrl": "risk"}), "agentUrl"),
        (json!({"agentUrl": "/a2a/risk"}), "its own URL"),
        (json!({"headers": {"X-Key": "a\nb"}}), "headers.X-Key"),
    ] {
        terminal(perform(send(&agent, input)).await, reason);
    }
    assert!(agent.seen().is_empty());
}

#[tokio::test]
async fn the_question_that_a_follow_up_answers_is_not_taken_for_a_new_one() {
    let (question, answer) = (said("agent", "q1", "Which?"), said("user", "message-1", "Blue."));
    let asking = |status: Value| {
        let status = with(json!({"state": "input-required"}), status);
        with(remote_task(""), json!({"status": status, "history": [question, answer]}))
    };
    for (task, is_old) in [
        (asking(json!({})), true),
        (asking(json!({"message": question, "timestamp": "2029-12-31T23:59:00+00:00"})), true),
        (asking(json!({"message": said("agent", "q2", "Which blue?")})), false),
        (asking(json!({"timestamp": "2030-01-01T00:00:01Z"})), false),
        (remote_task("input-required"), false),
    ] {
        let agent = Mock::agent([Reply::result(task.clone())]).await;
        let outcome = perform(poll(&agent, json!({"taskId": "t1"}))).await;
        assert_eq!(matches!(outcome, Outcome::Working { .. }), is_old, "{task}");
    }
    let agent = Mock::agent([Reply::result(remote_task("input-required"))]).await;
    let outcome = perform(send(&agent, json!({"taskId": "t1"}))).await;
    assert!(matches!(outcome, Outcome::Working { .. }));
    assert_eq!(agent.last().body["params"]["message"]["taskId"], "t1");
}

fn ended(state: &str, by: &str) -> Reply {
    Reply::result(with(remote_task(state), json!({"history": [said("user", by, "Go.")]})))
}

#[tokio::test]
async fn a_repeated_follow_up_adopts_the_task_that_its_first_try_finished() {
    let agent = Mock::agent([Reply::error(-32004), ended("completed", "message-1")]).await;
    assert_eq!(
        completed(perform(send(&agent, json!({"taskId": "t1"}))).await)["state"],
        "completed"
    );
    assert_eq!(agent.methods(), ["message/send", "tasks/get"]);
}

#[tokio::test]
async fn a_turn_after_a_completed_task_opens_another_in_its_context_but_not_after_a_failed_one() {
    let again = answered(json!([{"text": "Again."}]));
    let agent = Mock::agent([Reply::error(-32602), ended("completed", "other"), again]).await;
    assert_eq!(completed(perform(send(&agent, json!({"taskId": "t1"}))).await)["text"], "Again.");
    let ids = json!({"contextId": "c1", "referenceTaskIds": ["t1"]});
    assert_eq!(
        agent.last().body["params"]["message"],
        with(said("user", "message-1", "Review it."), ids)
    );

    let agent = Mock::agent([Reply::error(-32004), ended("failed", "other")]).await;
    terminal(perform(send(&agent, json!({"taskId": "t1"}))).await, "t1 is failed");
    assert_eq!(agent.methods(), ["message/send", "tasks/get"]);
}

#[tokio::test]
async fn a_lost_reply_leaves_the_send_in_doubt_and_its_repeat_is_the_same_message() {
    let lost = Reply::ok(json!("")).then(Then::Cut);
    let agent = Mock::agent([lost, answered(json!([{"text": "Done."}]))]).await;
    let calls = calls(Settings::default(), &[]);
    // Being unconfirmed is what keeps the message's id for the next attempt.
    assert!(retryable(calls.call(send(&agent, json!({}))).await, "no reply from").is_transient());
    assert_eq!(agent.calls().len(), 1, "only the engine may send again");
    assert_eq!(completed(calls.call(send(&agent, json!({}))).await)["text"], "Done.");
    assert_eq!(agent.calls()[0].body, agent.calls()[1].body);
}

#[tokio::test]
async fn a_restart_is_waited_out_but_a_task_that_it_lost_is_not_sent_again() {
    let down = Reply::new(502, json!(""));
    let agent =
        Mock::agent([Reply::result(remote_task("working")), down, Reply::error(-32001)]).await;
    assert!(matches!(perform(send(&agent, json!({}))).await, Outcome::Working { .. }));
    assert!(retryable(perform(poll(&agent, json!({}))).await, "502").is_transient());
    terminal(perform(poll(&agent, json!({}))).await, "forgot its task t1");
    assert_eq!(agent.methods(), ["message/send", "tasks/get", "tasks/get"]);
}

#[tokio::test]
async fn an_endless_reply_ends_at_the_limit() {
    let streaming = json!({"streaming": true});
    for (reply, more) in [
        (Reply::ok(json!("[")).then(Then::Endlessly("1,")), json!({})),
        (Reply::stream(&[]).then(Then::Endlessly(": ping\n\n")), streaming.clone()),
        (Reply::stream(&[]).then(Then::Endlessly("data: ")), streaming),
    ] {
        let agent = Mock::agent([reply]).await;
        terminal(perform(send(&agent, more)).await, "over the limit of 10000 bytes");
    }
}

#[tokio::test]
async fn half_a_surrogate_pair_spoils_neither_a_reply_nor_a_stream() {
    let message = r#"{"jsonrpc": "2.0", "id": 1, "result": {"kind": "message", "messageId": "m", "role": "agent", "parts": [{"kind": "text", "text": "cut \ud83d"}]}}"#;
    let event = [b"\xef\xbb\xbf: \xff\n\ndata: ", message.as_bytes(), b"\n\n"].concat();
    for (reply, is_streamed) in
        [(Reply::ok(message.into()), false), (Reply::bytes(200, "text/event-stream", &event), true)]
    {
        let agent = Mock::agent([reply]).await;
        let output = completed(perform(send(&agent, json!({"streaming": is_streamed}))).await);
        assert_eq!(output["text"], "cut \u{fffd}");
    }
}
