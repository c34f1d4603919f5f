use super::*;
use crate::ModelScript;

pub fn openai(message: Value, finish_reason: &str) -> Reply {
    let usage = json!({"prompt_tokens": 7, "completion_tokens": 5});
    Reply::ok(
        json!({"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}),
    )
}

pub fn anthropic(content: Value, stop_reason: &str) -> Reply {
    let usage = json!({"input_tokens": 7, "cache_read_input_tokens": 100, "output_tokens": 5,
        "output_tokens_details": {"thinking_tokens": 2}});
    Reply::ok(json!({"content": content, "stop_reason": stop_reason, "usage": usage}))
}

pub fn says(text: &str) -> Reply {
    openai(json!({"content": text}), "stop")
}

pub fn chat(more: Value) -> Request {
    let messages = json!([{"role": "user", "message": "Review it."}]);
    let input = json!({"llmProvider": "openai", "model": "m", "messages": messages});
    request(CallKind::ChatComplete, with(input, more))
}

fn pointed_at(model: &Mock) -> Settings {
    let bases = [("OPENAI", "/v1"), ("ANTHROPIC", ""), ("OLLAMA", "")];
    let base = |(name, path)| (format!("{name}_BASE_URL"), format!("{}{path}", model.url));
    Settings { model_variables: bases.map(base).into(), ..Settings::default() }
}

/// Gives the outcome, and the model for a look at what it was sent.
pub async fn ask(request: Request, reply: Reply) -> (Outcome, Mock) {
    let model = Mock::replying([reply]).await;
    let calls = calls(pointed_at(&model), &["OPENAI_API_KEY", "ANTHROPIC_API_KEY"]);
    (calls.call(request).await, model)
}

#[tokio::test]
async fn openai_is_sent_what_the_task_sets_and_a_fenced_object_is_unwrapped() {
    let input = json!({"instructions": "Be ${tone} about ${plan}, ${unknown}.", "temperature": "0.1",
        "promptVariables": {"tone": "${plan}", "plan": {"n": 1}}, "maxTokens": "200",
        "jsonOutput": "True", "webSearch": false, "topK": 0});
    let (outcome, model) = ask(chat(input), says("```json\n{\"ok\": true}\n```\n")).await;
    assert_eq!(
        completed(outcome),
        json!({"result": {"ok": true}, "finishReason": "STOP", "tokenUsed": 12, "promptTokens": 7,
            "completionTokens": 5, "media": []})
    );
    let seen = model.last();
    assert_eq!(seen.path, "/v1/chat/completions");
    assert_eq!(seen.header("authorization").unwrap(), format!("Bearer {KEY}"));
    assert_eq!(
        seen.body,
        json!({"model": "m", "max_completion_tokens": 200, "temperature": 0.1,
            "response_format": {"type": "json_object"}, "messages": [
            {"role": "system", "content": "Be ${plan} about {\"n\":1}, ${unknown}.\n\nAnswer with nothing but a JSON object."},
            {"role": "user", "content": "Review it."}]})
    );
}

#[tokio::test]
async fn a_text_task_on_anthropic_puts_its_prompt_in_the_system_field() {
    let input = json!({"llmProvider": "Anthropic", "prompt": "Count.", "thinkingTokenLimit": 2000});
    let content = json!([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "[1]"}]);
    let task = Request { kind: CallKind::TextComplete, ..chat(input) };
    let (outcome, model) = ask(task, anthropic(content, "end_turn")).await;
    let output = completed(outcome);
    assert_eq!((&output["result"], &output["reasoning"]), (&json!("[1]"), &json!("Hm.")));
    assert_eq!((&output["promptTokens"], &output["reasoningTokens"]), (&json!(107), &json!(2)));
    let seen = model.last();
    assert_eq!((seen.path.as_str(), seen.header("x-api-key")), ("/v1/messages", Some(KEY)));
    assert_eq!(seen.header("anthropic-version"), Some("2023-06-01"));
    assert_eq!(
        seen.body,
        json!({"model": "m", "system": "Count.", "max_tokens": 10_192, "stream": true,
            "thinking": {"type": "enabled", "budget_tokens": 2000},
            "messages": [{"role": "user", "content": "Follow the instructions above."}]})
    );
}

#[tokio::test]
async fn a_local_provider_needs_no_key_and_gets_the_older_limit_field() {
    let (outcome, model) = ask(chat(json!({"llmProvider": "ollama"})), says("Fine.")).await;
    assert_eq!(completed(outcome)["result"], "Fine.");
    let seen = model.last();
    assert_eq!((seen.header("authorization"), &seen.body["max_tokens"]), (None, &json!(8192)));
}

#[tokio::test]
async fn an_unusable_reply_fails_and_keeps_its_usage() {
    use TaskStatus::{Failed, FailedWithTerminalError as ForGood};
    let json = || json!({"jsonOutput": true});
    let schema = json!({"outputSchema": {"type": "JSON", "data": {"required": ["severity"]}}});
    let claude = || json!({"llmProvider": "anthropic"});
    for (input, reply, status, reason) in [
        (json(), says("Gladly!"), Failed, "Gladly!"),
        (json(), says(""), Failed, "empty"),
        (json!({}), says(" \n"), Failed, "empty"),
        (json!({}), says("<think>Hm.</think>"), Failed, "empty"),
        (json!({}), openai(json!({"content": null}), "length"), ForGood, "`maxTokens` (now 8192)"),
        (json(), openai(json!({"content": "{}"}), "length"), Failed, "maxTokens"),
        (schema, says("{}"), Failed, "severity"),
        (json!({}), openai(json!({"refusal": "Not that."}), "stop"), ForGood, "Not that."),
        (claude(), anthropic(json!([]), "refusal"), ForGood, "refused"),
        (claude(), anthropic(json!([]), "pause_turn"), Failed, "pause_turn"),
    ] {
        let failure = failed(ask(chat(input), reply).await.0, status, reason);
        assert_eq!(failure.output.unwrap()["completionTokens"], 5);
    }
}

#[tokio::test]
async fn prose_that_was_cut_off_completes_and_says_so() {
    let (outcome, _) = ask(chat(json!({})), openai(json!({"content": "It is"}), "length")).await;
    assert_eq!(completed(outcome)["finishReason"], "MAX_TOKENS");
}

#[tokio::test]
async fn a_model_that_takes_no_stop_words_has_its_reply_ended_at_them() {
    let input = json!({"model": "gpt-6-luna", "stopWords": ["END", "\n"]});
    let (outcome, model) = ask(chat(input), says("One.\nTwo. END")).await;
    assert_eq!(
        (&completed(outcome)["result"], model.last().body.get("stop")),
        (&json!("One."), None)
    );
}

#[tokio::test]
async fn a_prompt_that_ollama_has_cut_is_not_taken_as_answered() {
    let long = |provider| json!({"llmProvider": provider, "messages": [], "userInput": "word ".repeat(5000)});
    terminal(ask(chat(long("ollama")), says("Fine.")).await.0, "OLLAMA_CONTEXT_LENGTH");
    completed(ask(chat(long("openai")), says("Fine.")).await.0);
}

#[tokio::test]
async fn a_schema_is_told_to_the_model_and_shapes_the_result() {
    let object = json!({"type": "object"});
    let (_, model) = ask(chat(json!({"outputSchema": object})), says("{}")).await;
    assert_eq!(model.last().body["response_format"]["json_schema"]["schema"], object);

    let (outcome, model) = ask(chat(json!({"outputSchema": {"type": "array"}})), says("[1]")).await;
    assert_eq!(completed(outcome)["result"], json!([1]));
    assert!(model.last().body["messages"][0]["content"].as_str().unwrap().contains("array"));
}

#[tokio::test]
async fn a_providers_error_is_classed_without_a_second_request() {
    use TaskStatus::{Failed, FailedWithTerminalError as ForGood};
    let error = |status, code| {
        Reply::new(status, json!({"error": {"code": code, "message": format!("Not {KEY}.")}}))
    };
    let slow_down = error(429, "").header("retry-after", "9").header("retry-after-ms", "250");
    for (reply, status, reason, wait) in [
        (slow_down, Failed, "429", Some(250)),
        (error(529, ""), Failed, "529", None),
        (error(409, ""), Failed, "409", None),
        (error(400, "").header("x-should-retry", "true"), Failed, "400", None),
        (error(429, "insufficient_quota"), ForGood, "429", None),
        (error(429, "project_spend_limit_exceeded"), ForGood, "429", None),
        (Reply::new(429, json!({"error": {"type": "insufficient_quota"}})), ForGood, "429", None),
        (error(429, "enforced_spend_limit_reached"), ForGood, "429", None),
        (
            Reply::ok(json!({"error": {"code": 402, "message": "No credit."}})),
            ForGood,
            "No credit.",
            None,
        ),
        (
            Reply::ok(json!({"choices": [{"message": {}, "error": {"code": 502}}]})),
            Failed,
            "502",
            None,
        ),
        (
            Reply::new(400, json!([{"error": {"message": "Bad list."}}])),
            ForGood,
            "Request: Bad list.",
            None,
        ),
        (error(401, ""), ForGood, "(check OPENAI_API_KEY): Not [hidden].", None),
        (Reply::ok(json!({})), Failed, "a model's reply", None),
    ] {
        let (outcome, model) = ask(chat(json!({})), reply).await;
        assert_eq!((failed(outcome, status, reason).retry_after, model.seen().len()), (wait, 1));
    }
}

#[tokio::test]
async fn what_cannot_be_sent_is_refused_by_name() {
    let model = Mock::replying([says("Fine.")]).await;
    let keyless = calls(pointed_at(&model), &[]);
    let message = |message| json!({"messages": [message]});
    for (input, reason) in [
        (json!({}), "export OPENAI_API_KEY"),
        (json!({"llmProvider": "bedrock"}), "bedrock"),
        (json!({"model": ""}), "`model`"),
        (json!({"codeInterpreter": true}), "codeInterpreter"),
        (json!({"previousResponseId": "r1"}), "previousResponseId"),
        (json!({"llmProvider": "anthropic", "webSearch": "true"}), "webSearch"),
        (json!({"temperature": "warm"}), "temperature"),
        (json!({"messages": []}), "nothing to ask"),
        (message(json!({"role": "user", "content": "Hi."})), "in `message`"),
        (message(json!({"role": "critic", "message": "Hi."})), "messages[0].role"),
        (message(json!({"message": "Hi.", "media": ["a.png"]})), "messages[0].media"),
        (json!({"tools": [{"name": "a.b"}, {"name": "a/b"}]}), "tools[1].name"),
    ] {
        terminal(keyless.call(chat(input)).await, reason);
    }
    assert!(model.seen().is_empty());
}

#[tokio::test]
async fn a_script_answers_with_its_first_match_and_needs_no_key() {
    let script = r#"[{"when": "risk", "reply": {"n": 1}}, {"when": "r", "reply": "Hm."}]"#;
    let model = Mock::replying([says("Not this.")]).await;
    let script = Some(serde_json::from_str(script).unwrap());
    let offline = calls(Settings { script, ..pointed_at(&model) }, &[]);
    let ask =
        |text| offline.call(chat(json!({"messages": [], "userInput": text, "jsonOutput": true})));
    assert_eq!(completed(ask("Any risk?").await)["result"], json!({"n": 1}));
    retryable(ask("Any price?").await, "not a JSON object");
    terminal(ask("Any cost?").await, r#"add {"when":"Any cost?""#);
    assert!(model.seen().is_empty());
    let misspelt = serde_json::from_str::<ModelScript>(r#"[{"wen": ""}]"#);
    assert!(misspelt.unwrap_err().to_string().contains("wen"));
}
