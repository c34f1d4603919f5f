use serde_json::json;

use super::support::*;

#[tokio::test]
async fn an_update_by_reference_is_laid_over_the_tasks_output() {
    let server = Server::having(&[workflow("w", &[task("ask", "HUMAN")])]).await;
    let id = server.start("w").await;
    let line = |rest: &str| format!("POST /api/tasks/{id}/{rest}");
    server.ask(&line("other/COMPLETED")).await.refused(404, "no open task");
    server.ask(&line("ask/DONE")).await.refused(400, "COMPLETED");
    let task =
        server.send(&line("ask/IN_PROGRESS?workerid=me"), json!({"a": 1, "b": 1})).await.id();
    let run = server.send(&line("ask/COMPLETED/sync"), json!({"b": 2})).await.json();
    assert_eq!((&run["status"], &run["output"]), (&json!("COMPLETED"), &json!({"a": 1, "b": 2})));
    assert_eq!(run["tasks"][0]["taskId"], task);
    server.ask(&line("ask/COMPLETED/sync")).await.refused(404, "no open task");
}

#[tokio::test]
async fn a_bare_reference_finds_the_open_pass_of_a_loop() {
    let twice =
        json!({"loopCondition": "$.again['iteration'] < 2", "loopOver": [task("ask", "HUMAN")]});
    let server = Server::having(&[workflow("w", &[with(task("again", "DO_WHILE"), twice)])]).await;
    let id = server.start("w").await;
    for pass in ["ask__1", "ask__2"] {
        let task = server.ask(&format!("POST /api/tasks/{id}/ask/completed")).await.id();
        assert_eq!(server.get(&format!("/api/tasks/{task}")).await["referenceTaskName"], pass);
    }
    server.until(&id, "COMPLETED").await;
}

#[tokio::test]
async fn signals_complete_the_waits_of_a_child_in_turn() {
    let waits = ["first", "second", "third"].map(|reference| task(reference, "WAIT"));
    let server = Server::having(&[workflow("inner", &waits), parent_of("inner")]).await;
    let run = server.ask("POST /api/workflow/execute/parent/1").await.json();
    let line = format!("POST /api/tasks/{}/COMPLETED/signal", text(&run["workflowId"]));
    server.ask(&line).await.empty(200);
    let next = server.ask(&format!("{line}/sync?returnStrategy=BLOCKING_TASK")).await.json();
    assert_eq!(next["referenceTaskName"], "third");
    let ended = server.send(&format!("{line}/sync"), json!({"n": 3})).await.json();
    assert_eq!((&ended["status"], &ended["output"]["n"]), (&json!("COMPLETED"), &json!(3)));
    server.ask(&line).await.refused(404, "no WAIT task");
    server.ask(&format!("{line}/sync")).await.refused(404, "no WAIT task");
}
