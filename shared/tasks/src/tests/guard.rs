//! Which addresses a deployment calls. Every name here leads to loopback, or to nothing.

use std::net::SocketAddr;

use super::connections::get;
use super::*;

/// Takes the place of the system's resolver.
pub async fn lookup(name: &str) -> std::io::Result<Vec<SocketAddr>> {
    match name {
        "localhost" | "inside.test" => Ok(vec![([127, 0, 0, 1], 0).into()]),
        _ => Err(std::io::Error::other("no such name")),
    }
}

fn exposed(toml: &str) -> Calls {
    calls(Settings { is_exposed: true, ..configured(toml).unwrap() }, &["BLUE_KEY"])
}

fn allowing(prefix: &str) -> String {
    format!("[connections.blue]\nurl = '{prefix}'\nallow_private = true\n")
}

#[tokio::test]
async fn a_deployment_that_others_reach_calls_no_private_address_by_any_kind_of_call() {
    let (server, calls) = (Mock::replying([Reply::ok(json!({}))]).await, exposed(""));
    for host in ["127.0.0.1", "inside.test", "2130706433", "[::ffff:127.0.0.1]"] {
        let url = server.url.replace("127.0.0.1", host);
        for (kind, input) in [
            (CallKind::Agent, json!({"agentUrl": url, "text": "Hi."})),
            (CallKind::AgentCard, json!({"agentUrl": url})),
            (CallKind::CancelAgent, json!({"agentUrl": url, "taskId": "t1"})),
            (CallKind::Http, json!({"uri": url, "method": "GET"})),
            (CallKind::ListMcpTools, json!({"mcpServer": url})),
            (CallKind::CallMcpTool, json!({"mcpServer": url, "method": "add"})),
            (CallKind::Webhook, json!({"url": url})),
        ] {
            terminal(calls.call(request(kind, input)).await, "its address is private");
        }
    }
    assert!(server.seen().is_empty());
    completed(exposed("[network]\nallow_private = true").call(get(server.url.clone())).await);
}

#[tokio::test]
async fn an_allowed_address_cannot_lead_on_to_another_by_a_redirect_or_a_card() {
    let inner = Mock::replying([Reply::ok(json!({}))]).await;
    let target = inner.url.replace("127.0.0.1", "inside.test");
    let moved = Mock::replying([Reply::new(302, json!({})).header("location", &target)]).await;
    terminal(
        exposed(&allowing(&moved.url)).call(get(moved.url.clone())).await,
        "its address is private",
    );
    let agent =
        Mock::with_card(json!({"name": "a", "url": target}), [Reply::new(404, json!({}))]).await;
    let outcome = exposed(&allowing(&agent.url)).call(agent::send(&agent, json!({}))).await;
    assert!(matches!(outcome, Outcome::Failed(_)) && inner.seen().is_empty(), "{outcome:?}");
}

#[tokio::test]
async fn a_connection_serves_hooks_but_no_callers_push_and_only_its_own_namespaces() {
    let server = Mock::replying([Reply::ok(json!({}))]).await;
    let toml = allowing(&server.url) + "auth = { type = 'bearer', secret = 'BLUE_KEY' }\n";
    let post = |is_push: bool| {
        request(
            if is_push { CallKind::Push } else { CallKind::Webhook },
            json!({"url": server.url, "publicOnly": is_push}),
        )
    };
    let of_sales = || Request { namespace: "sales", ..post(false) };
    terminal(exposed(&toml).call(post(true)).await, "its address is private");
    terminal(exposed(&toml).call(of_sales()).await, "its address is private");
    assert!(server.seen().is_empty());
    completed(exposed(&toml).call(post(false)).await);
    completed(exposed(&(toml + "namespaces = ['sales']")).call(of_sales()).await);
    assert!(server.seen().iter().all(|seen| seen.header("authorization").is_some()));
}
