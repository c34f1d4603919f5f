use serde_json::{Value, json};

use super::support::*;

const FATAL: &str = "FAILED_WITH_TERMINAL_ERROR";

fn two_steps() -> Value {
    workflow("w", &[task("first", "SIMPLE"), task("second", "SIMPLE")])
}

async fn started() -> (Server, String) {
    let server = Server::having(&[two_steps()]).await;
    let id = server.start("w").await;
    (server, id)
}

/// The Python client sends `{}` with every command.
async fn command(server: &Server, method: &str, id: &str, rest: &str) -> Answered {
    server.send(&format!("{method} /api/workflow/{id}{rest}"), json!({})).await
}

async fn statuses(server: &Server, id: &str) -> Value {
    each(&server.run(id).await["tasks"], "status")
}

#[tokio::test]
async fn every_command_to_an_unknown_run_is_not_found() {
    let server = Server::having(&[]).await;
    let commands = [
        ("PUT", "/pause"),
        ("PUT", "/resume"),
        ("PUT", "/skiptask/a"),
        ("POST", "/retry"),
        ("POST", "/restart"),
        ("POST", "/rerun"),
        ("DELETE", ""),
        ("DELETE", "/remove"),
        ("GET", "/status"),
        ("GET", "/tasks"),
    ];
    for (method, rest) in commands {
        for id in ["nonsense", NO_SUCH_RUN] {
            command(&server, method, id, rest).await.refused(404, id);
        }
    }
}

#[tokio::test]
async fn a_paused_run_lets_its_task_finish_and_schedules_the_next_when_resumed() {
    let (server, id) = started().await;
    command(&server, "PUT", &id, "/resume").await.refused(409, "RUNNING");
    command(&server, "PUT", &id, "/pause").await.empty(200);
    command(&server, "PUT", &id, "/pause").await.empty(200);
    server.work("first", "COMPLETED").await;
    assert_eq!(statuses(&server, &id).await, json!(["COMPLETED"]));
    command(&server, "PUT", &id, "/resume").await.empty(200);
    server.work("second", "COMPLETED").await;
    command(&server, "PUT", &id, "/pause").await.refused(409, "COMPLETED");
    command(&server, "DELETE", &id, "").await.refused(409, "COMPLETED");
}

#[tokio::test]
async fn terminating_is_repeatable_and_leaves_a_failed_run_as_it_is() {
    let (server, id) = started().await;
    command(&server, "DELETE", &id, "?reason=no+need&triggerFailureWorkflow=True").await.empty(200);
    command(&server, "DELETE", &id, "").await.empty(200);
    assert_eq!(server.until(&id, "TERMINATED").await["reasonForIncompletion"], "no need");

    let failed = server.start("w").await;
    server.work("first", FATAL).await;
    command(&server, "DELETE", &failed, "").await.empty(200);
    assert_eq!(server.run(&failed).await["status"], "FAILED");
}

#[tokio::test]
async fn a_retry_gives_the_failed_task_another_attempt() {
    let (server, id) = started().await;
    for rest in ["/retry", "/restart", "/rerun"] {
        command(&server, "POST", &id, rest).await.refused(409, "RUNNING");
    }
    server.work("first", "COMPLETED").await;
    server.work("second", FATAL).await;
    command(&server, "POST", &id, "/retry?resumeSubworkflowTasks=False").await.empty(204);
    server.work("second", "COMPLETED").await;
    assert_eq!(statuses(&server, &id).await, json!(["COMPLETED", FATAL, "COMPLETED"]));
}

#[tokio::test]
async fn a_retry_can_resume_the_failed_child() {
    let server = Server::having(&[two_steps(), parent_of("w")]).await;
    let id = server.start("parent").await;
    server.work("first", "COMPLETED").await;
    let failed = server.work("second", FATAL).await;
    server.until(&id, "FAILED").await;
    command(&server, "POST", &id, "/retry?resumeSubworkflowTasks=true").await.empty(204);
    let retried = server.work("second", "COMPLETED").await;
    assert_eq!(retried["workflowInstanceId"], failed["workflowInstanceId"]);
    server.until(&id, "COMPLETED").await;
}

#[tokio::test]
async fn a_restart_keeps_the_id_and_may_move_to_the_latest_version() {
    let (server, id) = started().await;
    server
        .session
        .definitions()
        .register(&[with(echo("w"), json!({"version": 2}))], false)
        .await
        .unwrap();
    server.work("first", FATAL).await;
    command(&server, "POST", &id, "/restart").await.empty(204);
    assert_eq!(statuses(&server, &id).await, json!(["SCHEDULED"]));
    server.work("first", FATAL).await;
    command(&server, "POST", &id, "/restart?useLatestDefinitions=True").await.empty(204);
    assert_eq!(server.until(&id, "COMPLETED").await["workflowVersion"], 2);
}

#[tokio::test]
async fn a_rerun_goes_back_to_a_task_with_new_input() {
    let (server, id) = started().await;
    server.work("first", "COMPLETED").await;
    let second = server.work("second", "COMPLETED").await;
    let line = format!("POST /api/workflow/{id}/rerun");
    for unknown in ["nonsense".to_owned(), format!("{id}.99"), format!("{NO_SUCH_RUN}.0")] {
        server.send(&line, json!({"reRunFromTaskId": unknown})).await.refused(400, &unknown);
    }
    let request = json!({"reRunFromTaskId": second["taskId"], "taskInput": {"n": 2}});
    assert_eq!(server.send(&line, request).await.id(), id);
    assert_eq!(server.work("second", "COMPLETED").await["inputData"], json!({"n": 2}));

    server.send(&line, json!({"workflowInput": {"m": 3}, "correlationId": "c"})).await.id();
    let run = server.run(&id).await;
    assert_eq!((&run["input"], &run["correlationId"]), (&json!({"m": 3}), &json!("c")));
    assert_eq!(statuses(&server, &id).await, json!(["SCHEDULED"]));
}

#[tokio::test]
async fn only_a_task_that_is_yet_to_come_can_be_skipped() {
    let (server, id) = started().await;
    command(&server, "PUT", &id, "/skiptask/first").await.refused(409, "already scheduled");
    command(&server, "PUT", &id, "/skiptask/third").await.refused(404, "third");
    let line = format!("PUT /api/workflow/{id}/skiptask/second");
    server.send(&line, json!({"taskOutput": {"n": 1}})).await.empty(200);
    server.work("first", "COMPLETED").await;
    let skipped = &server.until(&id, "COMPLETED").await["tasks"][1];
    assert_eq!((&skipped["status"], &skipped["outputData"]), (&json!("SKIPPED"), &json!({"n": 1})));
}

#[tokio::test]
async fn a_removed_run_is_gone_from_reads_searches_and_queues() {
    let (server, id) = started().await;
    command(&server, "DELETE", &id, "/remove?archiveWorkflow=True").await.empty(200);
    command(&server, "GET", &id, "").await.refused(404, &id);
    assert_eq!(server.get("/api/workflow/search").await["totalHits"], 0);
    server.ask("GET /api/tasks/poll/first").await.empty(204);
}
