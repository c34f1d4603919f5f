use axum::body::Body;
use serde_json::json;

use super::support::*;
use crate::Settings;

const CARD: &str = "GET /a2a/w/.well-known/agent-card.json";

#[tokio::test]
async fn served_workflows_are_listed_with_urls_that_lead_to_their_cards() {
    let server = Server::having(&[served(echo("a b-é")), echo("w")]).await;
    for base in ["/a2a", "/api/a2a/workflow"] {
        let url = format!("http://localhost:8080{base}/a%20b-%C3%A9");
        let listed = server.get(base).await;
        assert_eq!(each(&listed, "url"), json!([url]));
        let card = server.get(text(&listed[0]["agentCard"])).await;
        assert_eq!((&card["name"], &card["url"]), (&json!("a b-é"), &json!(url)));
        assert_eq!(card["skills"][0]["tags"], json!(["review"]));
        let offered =
            json!({"streaming": true, "pushNotifications": true, "extendedAgentCard": false});
        assert_eq!(card["capabilities"], offered);
        assert!(card["security"].is_null());
        assert_eq!(server.get(&format!("{url}/.well-known/agent.json")).await, card);
    }
    server.ask(CARD).await.refused(404, "a2a.enabled");
}

#[tokio::test]
async fn a_card_is_pure_on_request_and_each_form_has_its_own_etag() {
    let server = Server::having(&[served(echo("w"))]).await;
    let merged = server.ask(CARD).await;
    assert_eq!(merged.json()["protocolVersion"], "0.3.0");
    assert_eq!(merged.headers["vary"], "A2A-Version");
    assert_eq!(merged.headers["cache-control"], "private, max-age=60");
    assert!(merged.headers["last-modified"].to_str().unwrap().ends_with(" GMT"));
    let known = ("if-none-match", merged.headers["etag"].to_str().unwrap());
    server.raw(CARD, &[known], Body::empty()).await.empty(304);
    let pure = server.raw(CARD, &[known, ("a2a-version", "1.0")], Body::empty()).await.json();
    assert!(pure["url"].is_null());
    assert_eq!(server.ask(&format!("{CARD}?A2A-Version=1.0")).await.json(), pure);
}

#[tokio::test]
async fn a_keyed_servers_card_declares_the_key_and_its_public_address() {
    let headers =
        [("x-authorization", KEY), ("host", "example.com"), ("x-forwarded-proto", "https")];
    let cases = [
        (None, "https://example.com/a2a/w"),
        (Some("https://example.org/stage/".to_owned()), "https://example.org/stage/a2a/w"),
    ];
    for (public_url, url) in cases {
        let settings = Settings { public_url, ..keyed() };
        let server = Server::configured(settings, &[served(echo("w"))]).await;
        let card = server.raw(CARD, &headers, Body::empty()).await.json();
        assert_eq!((&card["url"], &card["security"]), (&json!(url), &json!([{"bearer": []}])));
    }
}

#[tokio::test]
async fn the_extended_card_needs_a_key_and_adds_what_the_workflow_declares() {
    let declaring = [with(served(echo("w")), json!({"inputParameters": ["proposal"]}))];
    let line = "GET /a2a/w/extendedAgentCard";
    assert_eq!(Server::having(&declaring).await.ask(line).await.status, 400);
    let server = Server::configured(keyed(), &declaring).await;
    let card = server.raw(line, &[("x-authorization", KEY)], Body::empty()).await.json();
    let extension = &card["capabilities"]["extensions"][0];
    assert_eq!(extension["params"], json!({"inputParameters": ["proposal"]}));
}

#[tokio::test]
async fn the_origin_has_a_card_only_while_one_agent_is_served() {
    let server = Server::having(&[served(echo("w"))]).await;
    assert_eq!(server.get("/.well-known/agent-card.json").await["name"], "w");
    server.session.definitions().register(&[served(echo("x"))], false).await.unwrap();
    server.ask("GET /.well-known/agent-card.json").await.refused(404, "2 agents");
}
