use axum::body::Body;
use axum::http::StatusCode;
use serde_json::json;

use super::support::*;
use crate::table;

/// A request line for every path of every route.
fn every_line() -> Vec<String> {
    let lines = table::routes().into_iter().flat_map(|route| {
        route.paths().map(move |path| format!("{} {}", route.method, path.replace(['{', '}'], "")))
    });
    lines.collect()
}

fn is_health(line: &str) -> bool {
    matches!(line, "GET /health" | "GET /api/health" | "GET /ready")
}

/// These are opened by what is in their bodies.
fn takes_no_key(line: &str) -> bool {
    line == "POST /api/token" || line.contains("/api/webhooks/")
}

fn never_ending() -> Body {
    Body::from_stream(futures_util::stream::pending::<std::io::Result<Vec<u8>>>())
}

#[tokio::test]
async fn with_a_key_every_route_but_health_refuses_strangers_without_reading_the_body() {
    let server = Server::configured(keyed(), &[]).await;
    let strangers: [&[(&str, &str)]; 4] = [
        &[],
        &[("authorization", "Bearer the-ke")],
        &[("authorization", "Basic the-key")],
        &[("x-authorization", "")],
    ];
    let lines = every_line().into_iter().chain(["GET /nowhere".into(), "PATCH /a2a".into()]);
    for line in lines.filter(|line| !is_health(line) && !takes_no_key(line)) {
        for headers in strangers {
            let answered = server.raw(&line, headers, never_ending()).await;
            answered.refused(401, "Authorization: Bearer");
            assert_eq!(answered.headers["www-authenticate"], "Bearer");
        }
    }
    assert_eq!(server.get("/health").await, json!({"healthy": true}));
    assert_eq!(server.get("/api/health").await, json!({"healthy": true}));
    server.ask("HEAD /health").await.empty(200);
}

#[tokio::test]
async fn the_key_opens_every_route_and_the_self_token_only_those_of_a2a() {
    let server = Server::configured(keyed(), &[]).await;
    let has_own_token = |line: &str| takes_no_key(line) || line.contains("/api/push/");
    // Its probes would wait for a worker.
    let lines = every_line().into_iter().filter(|line| line != "POST /api/doctor");
    for line in lines.filter(|line| !has_own_token(line)) {
        for header in [("authorization", "bearer the-key"), ("x-authorization", KEY)] {
            let answered = server.raw(&line, &[header], Body::empty()).await;
            assert!(![401, 403, 405, 500].contains(&answered.status), "{line}: {answered:?}");
            assert!(!answered.text.contains("no such route"), "{line}");
        }
        let own = server.raw(&line, &[("x-authorization", SELF_TOKEN)], Body::empty()).await;
        let is_let_in = own.status != StatusCode::UNAUTHORIZED;
        assert_eq!(
            is_let_in,
            line.contains("/a2a") || line.contains(".json") || is_health(&line),
            "{line}"
        );
    }
}

#[tokio::test]
async fn the_key_buys_a_token_that_is_not_the_key() {
    let server = Server::configured(keyed(), &[]).await;
    let trade = |secret| server.send("POST /api/token", json!({"keyId": "a", "keySecret": secret}));
    for wrong in ["", "other", SELF_TOKEN] {
        trade(wrong).await.refused(401, "keySecret");
    }
    let huge = "k".repeat(20_000);
    trade(&huge).await.refused(413, "16384 bytes");
    let token = trade(KEY).await.json()["token"].clone();
    assert!(!text(&token).contains(KEY));
    let headers = [("x-authorization", text(&token))];
    assert_eq!(server.raw("GET /api/metadata/workflow", &headers, Body::empty()).await.text, "[]");

    let open = Server::having(&[]).await;
    open.send("POST /api/token", json!({"keySecret": KEY})).await.refused(404, "no key");
}

#[tokio::test]
async fn a_keyless_server_answers_only_to_loopback_names() {
    let server = Server::having(&[]).await;
    for host in ["localhost", "LOCALHOST:1", "a.localhost", "127.0.0.1:80", "127.9.9.9", "[::1]:8"]
    {
        server.raw("GET /a2a", &[("host", host)], Body::empty()).await.json();
    }
    let others = ["example.com", "localhost.example.com", "127.0.0.1.example.com", "notlocalhost"];
    for host in others.into_iter().chain(["", "0.0.0.0", "[::]", "example.com@localhost"]) {
        server.raw("GET /a2a", &[("host", host)], Body::empty()).await.refused(403, "Host");
    }
    let keyed = Server::configured(keyed(), &[]).await;
    let headers = [("host", "example.com"), ("origin", "null"), ("x-authorization", KEY)];
    keyed.raw("GET /a2a", &headers, Body::empty()).await.json();
}

#[tokio::test]
async fn a_keyless_server_refuses_other_origins_on_every_route() {
    let server = Server::having(&[]).await;
    let foreign = [
        ("origin", "https://example.com"),
        ("origin", "http://localhost:3000"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
    ];
    for line in every_line() {
        for header in foreign {
            server.raw(&line, &[header], never_ending()).await.refused(403, "another origin");
        }
    }
    let own = [("origin", "http://localhost:8080"), ("sec-fetch-site", "same-origin")];
    server.raw("GET /a2a", &own, Body::empty()).await.json();
}
