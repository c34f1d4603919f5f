use convoke_calls::Follow;

use super::*;
use crate::OwnServer;

const BEARER: Option<&str> = Some("Bearer own-token");

async fn deployment() -> (Mock, Calls) {
    let server = Mock::replying([Reply::result(remote_task("working"))]).await;
    let own = OwnServer {
        urls: vec![format!("{}/prod/", server.url)],
        a2a_path: "/a2a".into(),
        token: Some("own-token".into()),
    };
    (server, calls(Settings { own: Some(own), ..Settings::default() }, &[]))
}

fn send(url: &str) -> Request {
    request(CallKind::Agent, json!({"agentUrl": url, "text": "Hi."}))
}

#[tokio::test]
async fn a_delegation_to_an_own_workflow_is_keyed_watched_and_one_deeper() {
    let (server, calls) = deployment().await;
    let send = send("/a2a/risk");
    let poll = Request { action: Action::Poll { remote: "t1".into() }, ..send.clone() };
    let watcher = send.task.to_string();
    for (request, watcher) in [(send, Some(watcher.as_str())), (poll, None)] {
        let outcome = calls.call(request).await;
        assert!(matches!(outcome, Outcome::Working { follow: Follow::Hint, .. }));
        let seen = server.last();
        assert_eq!((seen.path.as_str(), seen.header("authorization")), ("/prod/a2a/risk", BEARER));
        assert_eq!(seen.header("convoke-watcher"), watcher);
    }
}

#[tokio::test]
async fn the_token_goes_only_to_the_a2a_routes() {
    let (server, calls) = deployment().await;
    for (path, token) in [
        ("/prod/api/a2a/workflow/risk", BEARER),
        ("/prod/a2a/../api/workflow", None),
        ("/prod/a2a/%2e%2e/api/workflow", None),
        ("/prod/a2a-other/risk", None),
        ("/production/a2a/risk", None),
        ("/a2a/risk", None),
    ] {
        for kind in [CallKind::Agent, CallKind::AgentCard] {
            calls.call(Request { kind, ..send(&format!("{}{path}", server.url)) }).await;
            assert_eq!(server.last().header("authorization"), token, "{path}");
        }
    }
}

#[tokio::test]
async fn no_other_origin_card_or_task_type_gets_the_token() {
    let (server, calls) = deployment().await;
    let own_agent = format!("{}/prod/a2a/risk", server.url);
    let stranger = Mock::replying([Reply::ok(json!({"name": "x", "url": own_agent}))]).await;

    calls.call(send(&format!("{}/prod/a2a/card.json", stranger.url))).await;
    calls.call(request(CallKind::Http, json!({"uri": own_agent, "method": "GET"}))).await;
    let seen = [stranger.seen(), server.seen()].concat();
    let tokens: Vec<_> = seen.iter().map(|seen| seen.header("authorization")).collect();
    assert_eq!(tokens, [None; 3]);
}

#[tokio::test]
async fn a_task_cannot_leave_its_tree_with_a_key_or_a_watcher_of_its_own() {
    let (server, calls) = deployment().await;
    let mut send = send("/a2a/risk");
    send.input["headers"] = json!({"Authorization": "Bearer mine", "Convoke-Watcher": "other"});
    let watcher = send.task.to_string();
    calls.call(send).await;
    let seen = server.last();
    assert_eq!(seen.header("authorization"), BEARER);
    assert_eq!(seen.header("convoke-watcher"), Some(watcher.as_str()));
}
