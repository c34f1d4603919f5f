//! What holds for every route: matching, bodies, limits, errors and hanging up.

use std::time::Duration;

use axum::body::{Body, to_bytes};
use convoke_runtime::{Error, Limits};
use futures_util::{FutureExt, stream};
use serde_json::{Value, json};

use super::support::*;
use crate::Settings;
use crate::fault::Fault;

#[tokio::test]
async fn unknown_paths_methods_and_ids_are_errors_in_conductors_shape() {
    let server = Server::having(&[]).await;
    let error = server.ask("GET /api/nowhere?secret=1").await.refused(404, "openapi.json");
    assert_eq!(error["instance"], "/api/nowhere");
    let answered = server.ask("PATCH /api/metadata/workflow").await;
    answered.refused(405, "PATCH");
    assert_eq!(answered.headers["allow"], "GET, POST, PUT");
    assert_eq!(server.ask("HEAD /api/tasks/poll/work").await.status, 405);
    for id in ["nonsense", "%FF", NO_SUCH_RUN] {
        server.ask(&format!("GET /api/workflow/{id}")).await.refused(404, "no run");
        server.ask(&format!("GET /api/tasks/{id}.0")).await.refused(404, "there is no");
    }
}

#[tokio::test]
async fn a_workflow_may_share_its_name_with_another_methods_route() {
    let server = Server::having(&[echo("search"), echo("validate")]).await;
    let id = server.ask("POST /api/workflow/search").await.id();
    assert_eq!(server.run(&id).await["workflowName"], "search");
    assert_eq!(server.get("/api/metadata/workflow/validate/").await["name"], "validate");
}

#[tokio::test]
async fn bad_json_and_bad_parameters_are_refused_with_their_place() {
    let server = Server::having(&[echo("w")]).await;
    let start = |body: &'static str| server.raw("POST /api/workflow", &[], body.into());
    start("{\n  \"name\": w}").await.refused(400, "line 2 column 11");
    start("[]").await.refused(400, "must be a JSON object");
    start(r#"{"name": "w", "input": 3}"#).await.refused(400, "input: invalid type");
    let id = start("\u{feff}{\"name\": \"w\"}").await.id();
    let read = async |query: &str| server.ask(&format!("GET /api/workflow/{id}?{query}")).await;
    read("includeTasks=maybe").await.refused(400, "includeTasks: expected true or false");
    assert_eq!(read("includeTasks=False&unknown=1").await.json()["tasks"], json!([]));
    assert!(read("includeTasks=").await.json()["tasks"][0].is_object());
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_whether_or_not_it_declares_its_length() {
    let server = Server::new(keyless(), Limits { payload_bytes: 1000, ..Limits::default() });
    let words = "limit of 1000 bytes; reduce it or raise CONVOKE_MAX_PAYLOAD_BYTES";
    let silent = Body::from_stream(stream::pending::<std::io::Result<Vec<u8>>>());
    let declared = [("content-length", "99999999999")];
    server.raw("POST /api/workflow", &declared, silent).await.refused(413, words);
    let chunks = stream::iter((0..20).map(|_| std::io::Result::Ok(vec![b' '; 100_000])));
    server.raw("POST /api/workflow", &[], Body::from_stream(chunks)).await.refused(413, words);

    let within_slack = json!({"workflowDef": echo("w"), "input": {"text": "x".repeat(2000)}});
    server.send("POST /api/workflow", within_slack).await.refused(400, words);
}

#[tokio::test]
async fn a_reply_over_the_limit_names_the_run_and_a_cure_that_works() {
    let settings = Settings { largest_reply: Some(2000), ..keyless() };
    let server = Server::configured(settings, &[echo("w")]).await;
    let request = json!({"input": {"text": "x".repeat(3000)}});
    let answered = server.send("POST /api/workflow/execute/w/1", request).await;
    let found = server.get("/api/workflow/search").await;
    let id = text(&found["results"][0]["workflowId"]);
    answered.refused(413, &format!("limit of 2000 bytes: the request took effect in run {id}"));
    server.ask(&format!("GET /api/workflow/{id}")).await.refused(413, "/status");
    assert_eq!(server.get(&format!("/api/workflow/{id}/status")).await["status"], "COMPLETED");
}

#[tokio::test]
async fn only_a_passing_fault_is_retryable() {
    let faults = [(Error::Unavailable("a".into()), 503), (Error::Unreadable("b".into()), 500)];
    for (error, status) in faults {
        let response = Fault::from(error).respond("/api/workflow");
        assert_eq!(response.status(), status);
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&body).unwrap()["retryable"], status == 503);
    }
}

#[tokio::test]
async fn a_command_takes_effect_although_its_caller_hangs_up() {
    let server = Server::having(&[workflow("w", &[task("ask", "HUMAN")])]).await;
    let id = server.start("w").await;
    assert!(server.ask(&format!("DELETE /api/workflow/{id}")).now_or_never().is_none());
    server.until(&id, "TERMINATED").await;
}

#[tokio::test]
async fn a_long_poll_whose_caller_hung_up_takes_no_task() {
    let server = Server::having(&[workflow("w", &[task("work", "SIMPLE")])]).await;
    let gone = server.ask("GET /api/tasks/poll/batch/work?workerid=gone&timeout=5000");
    assert!(tokio::time::timeout(Duration::from_millis(20), gone).await.is_err());
    server.start("w").await;
    // Time for the abandoned poll to take the task, if it were still there.
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(server.take("work").await["pollCount"], 1);
}
