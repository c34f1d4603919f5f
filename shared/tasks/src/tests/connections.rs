//! Which requests get a connection's credential, and which never do.

use super::agent::send;
use super::*;

const BEARER: &str = r#"auth = { type = "bearer", secret = "BLUE_KEY" }"#;

fn set_up(toml: &str) -> Result<Calls, String> {
    let settings = configured(toml)?;
    crate::Calls::new(settings, Arc::new(Keys(&["BLUE_KEY"])))
        .map(Calls)
        .map_err(|why| why.to_string())
}

/// Has the connection `blue`, with these further lines.
pub(super) fn connected(prefix: &str, lines: &str) -> Calls {
    set_up(&format!("[connections.blue]\nurl = \"{prefix}\"\n{lines}")).unwrap()
}

pub(super) fn get(uri: String) -> Request {
    request(CallKind::Http, json!({"uri": uri, "method": "GET"}))
}

fn keyed(server: &Mock) -> Vec<bool> {
    server.seen().iter().map(|seen| seen.header("authorization").is_some()).collect()
}

#[tokio::test]
async fn agent_card_http_and_mcp_calls_get_the_credential_and_headers_in_place_of_the_tasks() {
    let lines = r#"auth = { type = "api_key", header = "X-Key", secret = "BLUE_KEY" }
        headers = { X-Team = "risk" }"#;
    let card = json!({"name": "blue", "url": "SELF"});
    let agent = Mock::with_card(card, [Reply::result(remote_task("completed"))]).await;
    let tools = mcp::server().await;
    for (server, kind, input) in [
        (&agent, CallKind::Agent, json!({"agentUrl": agent.url, "text": "Hi."})),
        (&agent, CallKind::AgentCard, json!({"agentUrl": agent.url})),
        (&agent, CallKind::CancelAgent, json!({"agentUrl": agent.url, "taskId": "t1"})),
        (&agent, CallKind::Http, json!({"uri": agent.url, "method": "GET"})),
        (&tools, CallKind::ListMcpTools, json!({"mcpServer": tools.url})),
        (&tools, CallKind::CallMcpTool, json!({"mcpServer": tools.url, "method": "echo"})),
    ] {
        let own = json!({"headers": {"X-Key": "mine", "X-Own": "kept", "Host": "other.test"}});
        completed(connected(&server.url, lines).call(request(kind, with(input, own))).await);
        for seen in server.seen() {
            let sent = ["x-key", "x-team", "x-own"].map(|name| seen.header(name));
            assert_eq!(sent, [Some(KEY), Some("risk"), Some("kept")], "{kind:?}");
            assert_eq!(seen.origin(), server.url);
        }
    }
}

#[tokio::test]
async fn a_prefix_is_whole_segments_and_the_longest_wins() {
    let server = Mock::replying([Reply::ok(json!({}))]).await;
    let inner = format!("{BEARER}\n[connections.open]\nurl = \"{}/blue/public\"", server.url);
    let calls = connected(&format!("{}/blue/", server.url), &inner);
    for (path, is_keyed) in [
        ("/blue", true),
        ("/blue/a%2Fb?x=1", true),
        ("/blue/public/x", false),
        ("/blueprint", false),
        ("/blue/../red", false),
        ("/blue/..%2Fred", false),
        ("/blue/..;/red", false),
        ("/", false),
    ] {
        completed(calls.call(get(format!("{}{path}", server.url))).await);
        let bearer = is_keyed.then(|| format!("Bearer {KEY}"));
        assert_eq!(server.last().header("authorization"), bearer.as_deref(), "{path}");
    }
}

#[tokio::test]
async fn a_redirect_neither_leads_a_credential_out_of_its_prefix_nor_borrows_one() {
    let server = Mock::answering(|_, seen| match seen.path.split_once("?to=") {
        Some((_, to)) => Reply::new(307, json!("")).header("location", to),
        None => mcp::answer(seen),
    })
    .await;
    let calls = connected(&format!("{}/blue", server.url), BEARER);
    for path in ["/blue?to=/blue/b", "/blue?to=/red", "/red?to=/blue"] {
        calls.call(get(format!("{}{path}", server.url))).await;
    }
    assert_eq!(keyed(&server), [true, true, true, false, false, false]);

    let list = |path| {
        request(CallKind::ListMcpTools, json!({"mcpServer": format!("{}{path}", server.url)}))
    };
    completed(calls.call(list("/blue?to=/blue/b")).await);
    retryable(calls.call(list("/blue?to=/green")).await, "MCP server");
    assert!(server.seen().iter().all(|seen| seen.path != "/green"));
}

#[tokio::test]
async fn a_card_neither_leads_a_credential_out_of_its_prefix_nor_borrows_one() {
    let host = Mock::answering(|_, seen| match (seen.method.as_str(), seen.path.as_str()) {
        ("GET", _) => Reply::ok(json!({"name": "blue", "url": "/red"})),
        (_, path) => Reply::new(if path == "/red" { 401 } else { 405 }, json!("")),
    })
    .await;
    let ask = |more| send(&host, with(json!({"agentUrl": format!("{}/blue", host.url)}), more));
    let (blue, red) = (format!("{}/blue", host.url), format!("{}/red", host.url));

    terminal(connected(&blue, BEARER).call(ask(json!({}))).await, "`agentEndpoint`");
    connected(&red, BEARER).call(ask(json!({}))).await;
    let named = ask(json!({"agentEndpoint": red}));
    terminal(connected(&red, BEARER).call(named).await, "the connection `blue`");
    let (card, at_blue, at_red) =
        ("GET /blue/.well-known/agent-card.json", "POST /blue", "POST /red");
    assert_eq!(host.lines(), [card, at_blue, at_red, card, at_blue, at_red, card, at_red]);
    assert_eq!(keyed(&host), [true, true, false, false, false, false, false, true]);
}

#[tokio::test]
async fn a_post_to_a_url_that_a_caller_chose_gets_no_credential_and_can_be_kept_public() {
    let server = Mock::replying([Reply::ok(json!({}))]).await;
    let calls = connected(&server.url, &format!("{BEARER}\nallow_private = true"));
    let post = |url: &str, only| request(CallKind::Push, json!({"url": url, "publicOnly": only}));
    completed(calls.call(post(&server.url, false)).await);
    for url in [server.url.clone(), server.url.replace("127.0.0.1", "localhost")] {
        terminal(calls.call(post(&url, true)).await, "its address is private");
    }
    assert_eq!(keyed(&server), [false]);
}

#[tokio::test]
async fn an_echoed_credential_is_hidden_and_a_missing_one_is_named() {
    let server =
        Mock::answering(|_, seen| Reply::ok(json!({"got": seen.header("authorization")}))).await;
    let output = completed(connected(&server.url, BEARER).call(get(server.url.clone())).await);
    assert_eq!(output["response"]["body"]["got"], "Bearer [secret]");

    let calls = connected(&server.url, &BEARER.replace("BLUE_KEY", "RED_KEY"));
    for request in
        [get(server.url.clone()), request(CallKind::ListMcpTools, json!({"mcpServer": server.url}))]
    {
        terminal(calls.call(request).await, "`blue` has no credential: export RED_KEY");
    }
    assert_eq!(server.seen().len(), 1);
}

#[tokio::test]
async fn a_session_lasts_for_a_task_and_a_follow_up_can_resume_it() {
    let agent = Mock::agent([Reply::result(remote_task("input-required"))]).await;
    let calls = connected(&agent.url, r#"session_header = "X-Session""#);
    let later = |more| Request { idempotency_key: "once-2".into(), ..send(&agent, more) };
    let session = completed(calls.call(send(&agent, json!({}))).await)["sessionId"].take();
    for request in
        [agent::poll(&agent, json!({})), later(json!({"sessionId": session})), later(json!({}))]
    {
        calls.call(request).await;
    }
    let is_same: Vec<_> =
        agent.calls().iter().map(|seen| session == seen.header("x-session").unwrap()).collect();
    assert_eq!(is_same, [true, true, true, false]);
}

#[test]
fn an_agent_costs_what_its_namespaces_connection_says() {
    let toml = "[connections.ours]\nurl = 'https://agents.test/blue'\nprice_usd = 0.25\n\
        [connections.theirs]\nurl = 'https://agents.test/blue'\nprice_usd = 5\nnamespaces = ['sales']";
    let calls = calls(configured(toml).unwrap(), &[]);
    let price = |namespace, url: &str| {
        let send = request(CallKind::Agent, json!({"agentUrl": url, "text": "Hello"}));
        calls.0.connection_price(&Request { namespace, ..send }.read().unwrap())
    };
    let urls = ["https://agents.test/blue/x", "https://agents.test/red", "/a2a/blue"];
    assert_eq!(urls.map(|url| price("default", url)), [Some(0.25), None, None]);
    assert_eq!(["sales", "other"].map(|namespace| price(namespace, urls[0])), [Some(5.0), None]);
}

#[tokio::test]
async fn with_private_addresses_barred_only_a_connection_opens_one() {
    let server = Mock::replying([Reply::ok(json!({}))]).await;
    let lines = "allow_private = true\n[network]\nallow_private = false";
    let calls = connected(&format!("{}/blue", server.url), lines);
    completed(calls.call(get(format!("{}/blue", server.url))).await);
    for uri in [format!("{}/red", server.url), server.url.replace("127.0.0.1", "localhost")] {
        terminal(calls.call(get(uri)).await, "allow_private = true");
    }
    assert_eq!(server.lines(), ["GET /blue"]);
}

#[test]
fn a_bad_connection_is_refused_with_its_place() {
    let url = r#"url = "https://agents.test""#;
    for (lines, words) in [
        (r#"url = "agents.test/blue""#.to_owned(), "[connections.blue]: `url` must be"),
        (r#"url = "https://agents.test/*""#.to_owned(), "[connections.blue]: `url` must be"),
        (format!("{url}\nprice_usd = -1"), "`price_usd`"),
        (format!("{url}\nheaders = {{ 'X Team' = 'a' }}"), "`headers.X Team`"),
        (format!("{url}\nauth = {{ type = 'basic' }}"), "expected one of `bearer`"),
        (format!("{url}\nauth = {{ type = 'bearer', token = 'a' }}"), "unknown field `token`"),
        (format!("{url}\n{}", BEARER.replace("BLUE_KEY", KEY)), "never its value"),
        (format!("{url}\n[connections.red]\n{url}"), "also that of [connections.blue]"),
    ] {
        let why = set_up(&format!("[connections.blue]\n{lines}")).err().unwrap();
        assert!(why.contains(words) && !why.contains(KEY), "{why}");
    }
}
