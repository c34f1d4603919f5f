use super::*;

fn pure_card(url: &str) -> Reply {
    let interface = json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"});
    Reply::ok(json!({"name": "blue", "supportedInterfaces": [interface]}))
}

fn get_card(url: String) -> Request {
    request(CallKind::AgentCard, json!({"agentUrl": url}))
}

#[tokio::test]
async fn a_card_is_sought_under_the_path_and_comes_in_the_0_3_shape() {
    let agent = Mock::replying([Reply::new(404, json!("")), pure_card("https://blue.test")]).await;
    let output = completed(perform(get_card(format!("{}/blue/?v=2", agent.url))).await);
    assert_eq!(output["agentCard"]["url"], "https://blue.test");
    let paths: Vec<String> = agent.seen().into_iter().map(|seen| seen.path).collect();
    assert_eq!(
        paths,
        ["/blue/.well-known/agent-card.json?v=2", "/blue/.well-known/agent.json?v=2"]
    );
}

#[tokio::test]
async fn a_failed_lookup_has_no_output_and_reports_the_telling_error() {
    let missing = || Reply::new(404, json!({"name": "NotFound"}));
    let agent = Mock::replying([Reply::new(503, json!("")), missing()]).await;
    assert_eq!(retryable(perform(get_card(agent.url.clone())).await, "503").output, None);
    assert_eq!(terminal(perform(get_card(agent.url.clone())).await, "no agent card").output, None);
}

#[tokio::test]
async fn headers_do_not_follow_a_card_to_another_origin() {
    let agent = Mock::replying([Reply::result(remote_task("completed"))]).await;
    let directory = Mock::replying([pure_card(&agent.url)]).await;
    let card_url = format!("{}/blue.json", directory.url);
    let input = json!({"agentUrl": card_url, "text": "Hi.", "headers": {"X-Key": KEY}});
    let mut send = request(CallKind::Agent, input);

    completed(perform(send.clone()).await);
    assert_eq!(directory.last().header("x-key"), Some(KEY));
    assert_eq!(agent.last().header("x-key"), None);

    send.metadata = json!({"agent": {"a2a": {"agentCard": {"url": agent.url}}}});
    completed(perform(send).await);
    assert_eq!((directory.seen().len(), agent.last().header("x-key")), (1, None));
    assert_eq!(agent.methods(), ["SendMessage", "message/send"]);
}
