//! A flow's model calls, on each wire, and webhooks.

use super::*;

const KEYS: &[&str] = &["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"];

pub(super) async fn ask(mock: &Mock, model: &str, more: Value) -> Outcome {
    let bases = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "BEDROCK_BASE_URL"];
    let model_variables = bases.map(|name| (name.to_owned(), mock.url.clone())).into();
    let input =
        with(json!({ "model": model, "messages": [{ "role": "user", "content": "Go." }] }), more);
    calls(Settings { model_variables, ..Settings::default() }, KEYS)
        .call(request(CallKind::Model, input))
        .await
}

/// The request that follows a turn whose one call failed.
fn after(turn: &Value) -> Value {
    let said = with(turn.clone(), json!({ "role": "assistant" }));
    let result = json!({ "role": "tool", "tool_call_id": turn["tool_calls"][0]["id"], "content": "failed: no", "is_error": true });
    let tools = json!([{ "name": "add", "input_schema": {} }]);
    json!({ "system": "Be brief.", "tools": tools, "messages": [{ "role": "user", "content": "Go." }, said, result] })
}

#[tokio::test]
async fn thinking_goes_back_unchanged_to_its_own_wire_and_to_no_other() {
    let content = json!([
        { "type": "thinking", "thinking": "Hm.", "signature": "sig" },
        { "type": "tool_use", "id": "t1", "name": "add", "input": { "a": 1 } },
    ]);
    let usage = json!({ "input_tokens": 5, "cache_read_input_tokens": 20, "output_tokens": 3 });
    let mock = Mock::replying([Reply::ok(
        json!({ "content": content, "stop_reason": "tool_use", "usage": usage }),
    )])
    .await;
    let turn = completed(ask(&mock, "anthropic/any", json!({})).await);
    assert_eq!(
        turn["usage"],
        json!({ "input_tokens": 25, "output_tokens": 3, "cached_input_tokens": 20 })
    );
    ask(&mock, "anthropic/any", after(&turn)).await;
    let sent = &mock.last().body["messages"];
    assert_eq!((&sent[1]["content"], &sent[2]["content"][0]["is_error"]), (&content, &json!(true)));
    ask(&mock, "openai/any", after(&turn)).await;
    let sent = &mock.last().body["messages"];
    assert_eq!(
        (&sent[2]["tool_calls"][0]["id"], &sent[3]["content"]),
        (&json!("t1"), &json!("failed: no"))
    );
    assert!(!sent.to_string().contains("sig"));
}

#[tokio::test]
async fn calls_get_ids_of_their_own_and_broken_arguments_are_left_for_the_engine() {
    let call =
        |arguments| json!({ "id": "same", "function": { "name": "add", "arguments": arguments } });
    let message = json!({ "content": null, "tool_calls": [call("{\"a\":"), call("")] });
    let mock = Mock::replying([Reply::ok(
        json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }),
    )])
    .await;
    let turn = completed(ask(&mock, "openai/org/any", json!({})).await);
    assert_eq!(mock.last().body["model"], "org/any");
    let expected = json!([{ "id": "same", "name": "add", "arguments": "{\"a\":" }, { "id": "call_4_1", "name": "add", "arguments": {} }]);
    assert_eq!(turn, json!({ "content": "", "tool_calls": expected }));
}

#[tokio::test]
async fn a_reply_that_is_cut_off_or_off_schema_fails_and_is_still_billed() {
    let reply = |reason| {
        let choice =
            json!({ "message": { "content": "{\"n\": \"one\"}" }, "finish_reason": reason });
        Reply::ok(
            json!({ "choices": [choice], "usage": { "prompt_tokens": 7, "completion_tokens": 5 } }),
        )
    };
    let mock = Mock::replying([reply("length"), reply("stop")]).await;
    let cut = terminal(
        ask(&mock, "openai/any", json!({ "max_tokens": 5 })).await,
        "`max_tokens` (now 5)",
    );
    assert_eq!(cut.output.unwrap()["usage"]["output_tokens"], 5);
    let schema = |kind| json!({ "output_schema": { "type": "object", "properties": { "n": { "type": kind } } } });
    retryable(ask(&mock, "openai/any", schema("number")).await, "at /n");
    assert_eq!(
        completed(ask(&mock, "openai/any", schema("string")).await)["content"],
        json!({ "n": "one" })
    );
}

#[tokio::test]
async fn bedrock_is_asked_by_converse() {
    let content = json!([{ "text": "Adding." }, { "toolUse": { "toolUseId": "t1", "name": "add", "input": { "a": 1 } } }]);
    let usage = json!({ "inputTokens": 5, "cacheWriteInputTokens": 2, "outputTokens": 3 });
    let reply = json!({ "output": { "message": { "content": content } }, "stopReason": "tool_use", "usage": usage });
    let mock = Mock::replying([
        Reply::ok(reply.clone()),
        Reply::ok(reply),
        Reply::new(429, json!({ "message": "Slow down." })),
    ])
    .await;
    let model = "bedrock/arn:aws:bedrock:eu-west-1:1:inference-profile/eu.amazon.nova-lite-v1:0";
    let turn = completed(ask(&mock, model, json!({})).await);
    assert_eq!(
        turn["usage"],
        json!({ "input_tokens": 7, "output_tokens": 3, "cache_write_tokens": 2 })
    );
    let mut next = after(&turn);
    next["messages"].as_array_mut().unwrap().push(json!({ "role": "user", "content": "And?" }));
    ask(&mock, model, next).await;
    let sent = mock.last();
    assert_eq!(
        sent.path,
        "/model/arn%3Aaws%3Abedrock%3Aeu-west-1%3A1%3Ainference-profile%2Feu.amazon.nova-lite-v1%3A0/converse"
    );
    assert_eq!(sent.header("authorization"), Some(&*format!("Bearer {KEY}")));
    let result = json!({ "toolResult": { "toolUseId": "t1", "content": [{ "text": "failed: no" }], "status": "error" } });
    assert_eq!(sent.body["messages"][1]["content"], content);
    assert_eq!(
        sent.body["messages"][2],
        json!({ "role": "user", "content": [result, { "text": "And?" }] })
    );
    assert_eq!(
        sent.body["toolConfig"]["tools"][0]["toolSpec"]["inputSchema"]["json"]["type"],
        "object"
    );
    retryable(ask(&mock, model, json!({})).await, "Slow down.");
}

#[tokio::test]
async fn bedrock_is_sent_no_history_that_it_would_refuse() {
    let mock = Mock::replying([Reply::new(500, json!({}))]).await;
    let sent = async |more| {
        ask(&mock, "bedrock/any", more).await;
        mock.last().body["messages"].clone()
    };
    let said = |role, text| json!({ "role": role, "content": [{ "text": text }] });
    let called =
        |id: &str| json!({ "tool_calls": [{ "id": id, "name": "add", "arguments": { "a": 1 } }] });

    let told = r#"You called the tool add with {"a":1}. It gave: failed: no"#;
    assert_eq!(
        sent(with(after(&called("t1")), json!({ "tools": [] }))).await,
        json!([{ "role": "user", "content": [{ "text": "Go." }, { "text": told }] }])
    );

    let foreign = sent(after(&called(&format!("f.a:0|{}", "x".repeat(70))))).await;
    let id = "c00000000";
    assert_eq!(foreign[1]["content"][0]["toolUse"]["toolUseId"], id);
    assert_eq!(foreign[2]["content"][0]["toolResult"]["toolUseId"], id);

    let thought =
        json!({ "reasoningContent": { "reasoningText": { "text": "", "signature": "sig" } } });
    let call = json!({ "toolUse": { "toolUseId": "t1", "name": "add", "input": { "a": 1 } } });
    let raw = json!({ "raw": { "converse": [thought, { "text": "\n\n" }, call] } });
    assert_eq!(sent(after(&with(called("t1"), raw))).await[1]["content"], json!([thought, call]));

    let greeted =
        json!([{ "role": "assistant", "content": "Hello." }, { "role": "user", "content": "Go." }]);
    assert_eq!(
        sent(json!({ "messages": greeted })).await,
        json!([
            said("user", "Follow the instructions above."),
            said("assistant", "Hello."),
            said("user", "Go.")
        ])
    );
}

#[tokio::test]
async fn earlier_messages_of_another_shape_are_refused_by_place() {
    let mock = Mock::replying([Reply::new(500, json!({}))]).await;
    for stray in
        [json!({ "role": "user", "message": "Hi" }), json!({ "role": "tool", "content": "1" })]
    {
        terminal(ask(&mock, "openai/any", json!({ "messages": [stray] })).await, "`messages[0]`");
    }
    terminal(ask(&mock, "gpt-4o", json!({})).await, "as in openai/gpt-4o");
    assert!(mock.seen().is_empty());
}

#[tokio::test]
async fn a_script_calls_tools_and_then_answers_their_results() {
    let script =
        r#"[{"last": "failed", "reply": "Sorry."}, {"when": "Go.", "tools": [{"name": "add"}]}]"#;
    let calls = calls(
        Settings { script: Some(serde_json::from_str(script).unwrap()), ..Settings::default() },
        &[],
    );
    let ask = |more| {
        calls.call(request(CallKind::Model, with(json!({ "model": "offline/script" }), more)))
    };
    let turn = completed(ask(json!({ "messages": [{ "role": "user", "content": "Go." }] })).await);
    assert_eq!(turn["tool_calls"][0]["arguments"], json!({}));
    assert_eq!(completed(ask(after(&turn)).await)["content"], "Sorry.");
}

#[tokio::test]
async fn a_webhook_is_posted_once_and_follows_no_redirect() {
    let moved = Reply::new(307, json!({})).header("location", "/elsewhere");
    let mock = Mock::replying([
        Reply::ok(json!({ "decision": "allow" })),
        moved,
        Reply::new(503, json!({})),
    ])
    .await;
    let post =
        || perform(request(CallKind::Webhook, json!({ "url": mock.url, "body": { "a": 1 } })));
    assert_eq!(completed(post().await), json!({ "body": { "decision": "allow" } }));
    terminal(post().await, "not followed");
    retryable(post().await, "503");
    assert_eq!((mock.seen().len(), mock.last().header("idempotency-key")), (3, Some("once-1")));
}

#[tokio::test]
async fn a_flows_call_and_conductors_spend_alike() {
    let answer = |usage| {
        let choice = json!({ "message": { "content": "Hi" }, "finish_reason": "stop" });
        Reply::ok(json!({ "choices": [choice], "usage": usage }))
    };
    let details = json!({ "cached_tokens": 20 });
    let counted =
        json!({ "prompt_tokens": 25, "completion_tokens": 3.0, "prompt_tokens_details": details });
    let tokens = convoke_calls::Tokens { input: 25, cached: 20, output: 3, ..Default::default() };
    let messages = json!([{ "role": "user", "content": "Go." }]);
    for written in [
        request(CallKind::Model, json!({ "model": "openai/any", "messages": messages })),
        request(
            CallKind::ChatComplete,
            json!({ "llmProvider": "openai", "model": "any", "userInput": "Go." }),
        ),
        request(
            CallKind::TextComplete,
            json!({ "llmProvider": "openai", "model": "any", "prompt": "Go." }),
        ),
    ] {
        let unreadable = Reply::ok(json!({ "choices": [], "usage": counted }));
        let replies = [
            answer(counted.clone()),
            unreadable,
            answer(Value::Null),
            Reply::new(504, json!({})),
            Reply::new(500, json!({})),
        ];
        let mock = Mock::replying(replies).await;
        let model_variables = [("OPENAI_BASE_URL".to_owned(), mock.url.clone())].into();
        let settings = Settings { model_variables, ..Settings::default() };
        for (keys, spent) in [
            (&[][..], Spent::NotCalled),
            (KEYS, Spent::Known(tokens)),
            (KEYS, Spent::Known(tokens)),
            (KEYS, Spent::Unknown(Unknown::NoCount)),
            (KEYS, Spent::Unknown(Unknown::NoReply)),
            (KEYS, Spent::Refused),
        ] {
            let reply = calls(settings.clone(), keys).reply(written.clone()).await;
            assert_eq!(reply.spent, spent, "{:?}", written.kind);
        }
    }
}
