use axum::http::Method;
use convoke_calls::Call;
use convoke_calls::mcp::{McpSession, SESSION_GONE, SessionAction};

use super::mock::Seen;
use super::*;

/// Opens a session, makes the call in it, and ends it.
pub(super) async fn in_new_session(
    calls: &crate::Calls,
    mut request: convoke_calls::Request,
) -> convoke_calls::Reply {
    let mut server = request.call.mcp_server().unwrap().clone();
    let opening = Call::McpSession(server.clone(), SessionAction::Open);
    let call = std::mem::replace(&mut request.call, opening);
    let opened = calls.call(&request).await;
    let Outcome::Completed(session) = opened.outcome else { return opened };
    server.session = serde_json::from_value::<McpSession>(session).unwrap();
    request.call = match call {
        Call::CallMcpTool(mut call) => {
            call.server = server.clone();
            Call::CallMcpTool(call)
        }
        _ => Call::ListMcpTools(server.clone()),
    };
    let reply = calls.call(&request).await;
    request.call = Call::McpSession(server, SessionAction::End);
    calls.call(&request).await;
    reply
}

/// A server from before `server/discover`, with sessions and two pages of tools.
pub(super) async fn server() -> Mock {
    Mock::answering(|_, seen| answer(seen)).await
}

pub(super) fn answer(seen: &Seen) -> Reply {
    let (id, params) = (&seen.body["id"], &seen.body["params"]);
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let result = match seen.body["method"].as_str() {
        _ if seen.path == "/moved" => {
            return Reply::new(307, json!("")).header("location", "/");
        }
        None => return Reply::new(405, json!("")),
        Some("notifications/initialized") => return Reply::new(202, json!("")),
        Some("initialize") => {
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                "serverInfo": {"name": "mock", "version": "1"}, "instructions": "Ask nicely."})
        }
        Some("tools/list") if params["cursor"] == "2" => {
            json!({"tools": [tool("second")], "nextCursor": ""})
        }
        Some("tools/list") => json!({"tools": [tool("first")], "nextCursor": "2"}),
        Some("tools/call") if params["name"] == "busy" => {
            return Reply::new(429, json!("")).header("retry-after", "3");
        }
        Some("tools/call") if params["name"] == "echo" => {
            let echo = &params["arguments"];
            json!({"content": [{"type": "text", "text": echo.to_string()}],
                    "structuredContent": echo, "isError": true})
        }
        Some(_) => {
            let error = json!({"code": -32601, "message": "no such thing"});
            return Reply::ok(json!({"jsonrpc": "2.0", "id": id, "error": error}));
        }
    };
    Reply::ok(json!({"jsonrpc": "2.0", "id": id, "result": result})).header("mcp-session-id", "s1")
}

/// A server with no handshake. Its tool wants a header, and is on the page of the empty cursor.
async fn newer_server() -> Mock {
    Mock::answering(|_, seen| {
        let (id, params) = (&seen.body["id"], &seen.body["params"]);
        let city = json!({"city": {"type": "string", "x-mcp-header": "City"}});
        let tool = json!({"name": "echo", "inputSchema": {"type": "object", "properties": city}});
        let result = match (seen.body["method"].as_str(), seen.header("mcp-param-city")) {
            (Some("server/discover"), _) => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
            }
            (Some("tools/list"), _) if params["cursor"] == "" => json!({"tools": [tool]}),
            (Some("tools/list"), _) => json!({"tools": [], "nextCursor": ""}),
            (_, Some(city)) => json!({"content": [{"type": "text", "text": city}]}),
            (_, None) => {
                let error = json!({"code": -32020, "message": "Mcp-Param-City is missing"});
                return Reply::new(400, json!({"jsonrpc": "2.0", "id": id, "error": error}));
            }
        };
        let common = json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private"});
        Reply::ok(json!({"jsonrpc": "2.0", "id": id, "result": with(result, common)}))
    })
    .await
}

fn call(server: &Mock, more: Value) -> Request {
    request(CallKind::CallMcpTool, with(json!({"mcpServer": server.url, "method": "echo"}), more))
}

#[tokio::test]
async fn a_session_is_opened_with_a_handshake_lists_every_page_and_is_ended() {
    let server = server().await;
    let input = json!({"mcpServer": format!("{}/moved", server.url), "headers": {"X-Key": KEY}});
    let output = completed(perform(request(CallKind::ListMcpTools, input)).await);
    let names: Vec<&Value> =
        output["tools"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["first", "second"]);
    let seen = server.seen();
    assert!(seen.iter().all(|seen| seen.header("x-key") == Some(KEY)));
    let closing = seen.iter().find(|seen| seen.method == Method::DELETE).unwrap();
    assert_eq!(closing.header("mcp-session-id"), Some("s1"));
    assert_eq!(closing.header("mcp-protocol-version"), Some("2025-06-18"));
    assert_eq!(output["instructions"], "Ask nicely.");
}

#[tokio::test]
async fn leftover_inputs_are_the_arguments_and_a_tools_error_still_completes() {
    let server = server().await;
    let output = completed(perform(call(&server, json!({"city": "Oslo"}))).await);
    assert_eq!(output["content"][0]["parsed"], json!({"city": "Oslo"}));
    assert_eq!(output["isError"], true);
    let both = json!({"city": "Oslo", "arguments": {"n": 1}});
    assert_eq!(completed(perform(call(&server, both)).await)["structuredContent"], json!({"n": 1}));
}

#[tokio::test]
async fn a_refused_call_is_made_once_and_an_oversized_reply_names_the_limit() {
    let server = server().await;
    let failure = retryable(perform(call(&server, json!({"method": "busy"}))).await, "429");
    assert_eq!(failure.retry_after, Some(3000));
    assert_eq!(server.methods().iter().filter(|method| *method == "tools/call").count(), 1);
    retryable(perform(call(&server, json!({"method": "guess"}))).await, "no such thing");
    terminal(perform(call(&server, json!({"text": "x".repeat(10_000)}))).await, "limit of 10000");
}

#[tokio::test]
async fn in_the_newest_version_an_empty_cursor_names_a_page() {
    let input = json!({"mcpServer": newer_server().await.url});
    let output = completed(perform(request(CallKind::ListMcpTools, input)).await);
    assert_eq!(output["tools"][0]["name"], "echo");
}

#[tokio::test]
async fn a_tool_that_wants_an_argument_in_a_header_is_listed_and_called_once_more() {
    let server = newer_server().await;
    let output = completed(perform(call(&server, json!({"city": "Oslo"}))).await);
    assert_eq!(output["content"][0]["text"], "Oslo");
    retryable(perform(call(&server, json!({}))).await, "Mcp-Param-City is missing");
    assert_eq!(server.methods().iter().filter(|method| *method == "tools/call").count(), 4);
}

/// A server that gives `reply` to every call of a tool.
async fn answering_calls(reply: Reply) -> Mock {
    Mock::answering(move |_, seen| match seen.body["method"] == "tools/call" {
        true => reply.clone(),
        false => answer(seen),
    })
    .await
}

fn events(text: &str) -> Reply {
    Reply::bytes(200, "text/event-stream", text.as_bytes())
}

#[tokio::test]
async fn a_session_that_the_server_forgot_is_told_from_a_bad_request() {
    let error = |code, message| json!({"error": {"code": code, "message": message}});
    for (status, body, is_gone) in [
        (404, json!(""), true),
        (400, error(-32000, "Bad Request: No valid session ID provided"), true),
        (400, error(-32602, "`session` must be a number"), false),
        (400, error(-32000, "charged, but the checkout session has no address"), false),
        (500, json!("the session store is down"), false),
    ] {
        let server = answering_calls(Reply::new(status, body)).await;
        assert_eq!(perform(call(&server, json!({}))).await == SESSION_GONE, is_gone, "{status}");
    }
}

#[tokio::test]
async fn a_stream_that_ends_early_is_resumed_and_the_servers_requests_are_answered() {
    let server = Mock::answering(|_, seen| match seen.header("last-event-id") {
        Some("e2") => events(r#"data: {"id": 1, "result": {"content": [{"text": "cut \ud83d"}]}}"#),
        _ if seen.body["method"] == "tools/call" => events(
            "id: e1\nretry: 1\ndata:\n\n\
             data: {\"id\": 7, \"method\": \"ping\"}\n\n\
             id: e2\ndata: {\"id\": 8, \"method\": \"roots/list\"}\n\n",
        ),
        _ => answer(seen),
    })
    .await;
    let output = completed(perform(call(&server, json!({}))).await);
    assert_eq!(output["content"][0]["text"], "cut \u{fffd}");
    let response = |id: u32| server.seen().into_iter().find(|it| it.body["id"] == id).unwrap().body;
    assert_eq!(
        (&response(7)["result"], &response(8)["error"]["code"]),
        (&json!({}), &json!(-32601))
    );

    let server = answering_calls(events(": no id to resume from\n\n")).await;
    retryable(perform(call(&server, json!({}))).await, "ended its reply before the result");
}

#[tokio::test]
async fn a_server_gets_its_own_state_back_but_no_other_input() {
    let server = Mock::answering(|_, seen| match seen.body["params"]["name"].as_str() {
        Some("ask") => {
            Reply::result(json!({"resultType": "input_required", "inputRequests": {"q": {}}}))
        }
        Some(_) if seen.body["params"]["requestState"] != "half" => {
            Reply::result(json!({"resultType": "input_required", "requestState": "half"}))
        }
        _ => answer(seen),
    })
    .await;
    assert_eq!(
        completed(perform(call(&server, json!({"n": 1}))).await)["structuredContent"]["n"],
        1
    );
    terminal(perform(call(&server, json!({"method": "ask"}))).await, "no elicitation");
}

#[tokio::test]
async fn the_old_transport_is_named() {
    let opening = || events("event: endpoint\ndata: /messages?session=1\n\n").then(Then::Silence);
    let by_get = Mock::answering(move |_, seen| match seen.method {
        Method::GET => opening(),
        _ => Reply::new(405, json!("")),
    });
    for server in [by_get.await, Mock::replying([opening()]).await] {
        terminal(perform(call(&server, json!({}))).await, "the old HTTP+SSE transport");
    }
    let other = Mock::replying([Reply::new(404, json!("no such page"))]).await;
    retryable(perform(call(&other, json!({}))).await, "404 Not Found: no such page");
}

/// Calls a tool of `[mcp.it]`, which has these lines.
async fn on_stdio(lines: &str, change: impl FnOnce(&mut Request)) -> Outcome {
    let mcp = [("it".to_owned(), toml::from_str(lines).unwrap())].into();
    let mut call = request(CallKind::CallMcpTool, json!({"mcpServer": "it", "method": "any"}));
    change(&mut call);
    calls(Settings { mcp, is_long_lived: true, ..Settings::default() }, &["GIVEN"]).call(call).await
}

#[tokio::test]
async fn a_failed_start_is_explained_by_the_end_of_a_long_stderr_with_no_secret() {
    let script = "yes noise | head -c 300000 >&2; echo $GREETING, $TOKEN is refused >&2; exit 3";
    let lines = format!(
        "command = ['sh', '-c', '{script}']\nenv.GREETING = 'Sorry'\nsecrets.TOKEN = 'GIVEN'"
    );
    let failure = retryable(on_stdio(&lines, |_| ()).await, "`it` ended with exit status: 3");
    assert!(failure.reason.ends_with("Sorry, [secret] is refused"), "{}", failure.reason);
    retryable(on_stdio("command = ['./no-such-program']", |_| ()).await, "check `command`");
    let endless = "command = ['sh', '-c', 'head -c 20000 /dev/zero; read _']";
    retryable(on_stdio(endless, |_| ()).await, "over the limit of 10000 bytes");
}

#[tokio::test]
async fn a_stdio_server_is_not_started_where_or_how_it_may_not_be() {
    let plain = "command = ['false']";
    terminal(on_stdio(plain, |it| it.input["mcpServer"] = "other".into()).await, "add [mcp.other]");
    terminal(on_stdio(plain, |it| it.input["mcpServer"] = "sh -c true".into()).await, "URL");
    terminal(on_stdio(plain, |it| it.input["headers"] = json!({"a": "b"})).await, "no `headers`");
    terminal(on_stdio(plain, |it| it.namespace = "sales").await, "not for the namespace sales");
    let shared = format!("{plain}\nnamespaces = ['sales']");
    retryable(on_stdio(&shared, |it| it.namespace = "sales").await, "exit status: 1");
    terminal(on_stdio(&format!("{plain}\nsecrets.TOKEN = 'LOST'"), |_| ()).await, "export LOST");
    terminal(perform(request(CallKind::ListMcpTools, json!({"mcpServer": "it"}))).await, "on AWS");
}
