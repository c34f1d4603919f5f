use serde_json::json;

use super::support::*;

const WORKFLOWS: &str = "/api/metadata/workflow";

#[tokio::test]
async fn a_version_is_registered_once_unless_it_is_overwritten() {
    let server = Server::having(&[]).await;
    server.send("POST /api/metadata/workflow", served(echo("w"))).await.empty(200);
    let changed = with(served(echo("w")), json!({"description": "new"}));
    server.send("POST /api/metadata/workflow", changed.clone()).await.refused(409, "already");
    server.send("POST /api/metadata/workflow?overwrite=True", changed).await.empty(200);
    let stored = server.get("/api/metadata/workflow/w").await;
    assert_eq!((&stored["description"], &stored["restartable"]), (&json!("new"), &json!(true)));
    assert_eq!(stored["metadata"]["a2a.enabled"], true);
}

#[tokio::test]
async fn an_upsert_gives_the_agents_urls_and_the_warnings() {
    let server = Server::having(&[]).await;
    let doubtful = with(echo("b"), json!({"outputParameters": {"x": "${nobody.output.x}"}}));
    let answered =
        server.send("PUT /api/metadata/workflow", json!([served(echo("a z")), doubtful]));
    let registered = answered.await.json();
    assert_eq!(registered["bulkSuccessfulResults"], json!(["a z", "b"]));
    assert_eq!(registered["bulkErrorResults"], json!({}));
    assert_eq!(registered["agentUrls"], json!({"a z": "http://localhost:8080/a2a/a%20z"}));
    assert!(text(&registered["warnings"][0]).contains("nobody"), "{registered}");
    server.send("PUT /api/metadata/workflow", json!(7)).await.refused(400, "an array");
}

#[tokio::test]
async fn a_bad_definition_is_refused_with_its_place_and_nothing_is_registered() {
    let server = Server::having(&[]).await;
    let bad = workflow("bad", &[task("a", "NOOP"), task("b", "GENERATE_IMAGE")]);
    for line in ["POST /api/metadata/workflow", "POST /api/metadata/workflow/validate"] {
        let error = server.send(line, bad.clone()).await.refused(400, "GENERATE_IMAGE");
        assert_eq!(each(&error["validationErrors"], "path"), json!(["tasks[1].type"]));
    }
    let both = server.send("PUT /api/metadata/workflow", json!([echo("good"), bad])).await;
    both.refused(400, "[1].tasks[1].type");
    server.send("POST /api/metadata/workflow/validate", echo("good")).await.empty(200);
    assert_eq!(server.get(WORKFLOWS).await, json!([]));
}

#[tokio::test]
async fn versions_are_listed_read_and_deleted() {
    let second = with(echo("a"), json!({"version": 2}));
    let server = Server::having(&[echo("a"), second, echo("b")]).await;
    let get = async |rest: &str| server.get(&format!("{WORKFLOWS}{rest}")).await;
    assert_eq!(each(&get("").await, "version"), json!([1, 2, 1]));
    assert_eq!(each(&get("/latest-versions").await, "version"), json!([2, 1]));
    assert_eq!(get("/names").await, json!(["a", "b"]));
    assert_eq!(each(&get("/a/versions").await, "version"), json!([1, 2]));
    assert_eq!(get("/names-and-versions").await["a"], get("/a/versions").await);
    assert_eq!(get("/a").await["version"], 2);
    assert_eq!(get("/a?version=1").await["version"], 1);

    server.send("DELETE /api/metadata/workflow/a/2", json!({})).await.empty(200);
    server.ask("DELETE /api/metadata/workflow/a/2").await.refused(404, "version 2");
    server.ask("DELETE /api/metadata/workflow/a/two").await.refused(400, "whole number");
    server.ask("GET /api/metadata/workflow/a?version=2").await.refused(404, "version 2");
    server.ask("GET /api/metadata/workflow/c").await.refused(404, "not registered");
    server.ask("GET /api/metadata/workflow/c/versions").await.refused(404, "not registered");
}

#[tokio::test]
async fn task_defs_are_upserted_by_either_method() {
    let server = Server::having(&[]).await;
    server.send("POST /api/metadata/taskdefs", json!([{"name": "a"}])).await.empty(200);
    server
        .send("PUT /api/metadata/taskdefs", json!({"name": "b", "retryCount": 7}))
        .await
        .empty(200);
    let bad = json!([{"name": "c", "retryLogic": "SOMETIMES"}]);
    server.send("POST /api/metadata/taskdefs", bad).await.refused(400, "retryLogic");
    assert_eq!(each(&server.get("/api/metadata/taskdefs").await, "name"), json!(["a", "b"]));
    assert_eq!(server.get("/api/metadata/taskdefs/b").await["retryCount"], 7);

    server.ask("DELETE /api/metadata/taskdefs/b").await.empty(200);
    server.ask("DELETE /api/metadata/taskdefs/b").await.refused(404, "no TaskDef");
    server.ask("GET /api/metadata/taskdefs/b").await.refused(404, "no TaskDef");
}
