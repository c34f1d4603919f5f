use std::time::Duration;

use serde_json::json;

use super::support::*;
use crate::Settings;

#[tokio::test]
async fn a_run_starts_by_request_by_name_or_from_an_inline_definition() {
    let server = Server::having(&[echo("w")]).await;
    let request = json!({"name": "w", "input": {"n": 1}, "idempotencyStrategy": "FAIL"});
    let id = server.send("POST /api/workflow", request).await.id();
    assert_eq!(server.until(&id, "COMPLETED").await["output"], json!({"seen": {"n": 1}}));

    let line = "POST /api/workflow/w?version=1&correlationId=c&priority=9";
    let id = server.send(line, json!({"n": 2})).await.id();
    assert_eq!(server.until(&id, "COMPLETED").await["priority"], 9);
    let status = format!("/api/workflow/{id}/status");
    let brief = json!({"workflowId": id, "status": "COMPLETED", "correlationId": "c"});
    assert_eq!(server.get(&status).await, brief);
    let full = server.get(&format!("{status}?includeOutput=True&includeVariables=true")).await;
    assert_eq!(full, with(brief, json!({"output": {"seen": {"n": 2}}, "variables": {}})));

    let id = server.send("POST /api/workflow", json!({"workflowDef": echo("inline")})).await.id();
    assert_eq!(server.until(&id, "COMPLETED").await["workflowName"], "inline");
}

#[tokio::test]
async fn a_start_is_refused_for_an_unknown_name_a_bad_priority_or_a_used_key() {
    let server = Server::having(&[echo("w")]).await;
    server.ask("POST /api/workflow/other").await.refused(404, "not registered");
    server.ask("POST /api/workflow").await.refused(400, "`name`");
    server.ask("POST /api/workflow/w?priority=100").await.refused(400, "0 to 99");
    server.ask("POST /api/workflow/execute/w/2").await.refused(404, "version 2");
    let start = |strategy| {
        let request = json!({"name": "w", "idempotencyKey": "k", "idempotencyStrategy": strategy});
        server.send("POST /api/workflow", request)
    };
    assert_eq!(start("FAIL").await.id(), start("RETURN_EXISTING").await.id());
    start("FAIL").await.refused(409, "idempotency key");
}

#[tokio::test]
async fn execute_answers_with_the_ended_run_and_only_echoes_the_request_id() {
    let server = Server::having(&[echo("w")]).await;
    let line = "POST /api/workflow/execute/w/0?requestId=r&waitUntilTaskRef=None&waitForSeconds=0";
    let run = server.send(line, json!({"input": {"n": 1}})).await.json();
    assert_eq!((&run["status"], &run["output"]), (&json!("COMPLETED"), &json!({"seen": {"n": 1}})));
    assert_eq!((&run["requestId"], &run["signalTimeout"]), (&json!("r"), &json!(false)));
    assert_eq!(run["targetWorkflowId"], run["workflowId"]);
    assert_eq!(each(&run["tasks"], "referenceTaskName"), json!(["call"]));
    assert_ne!(server.ask(line).await.json()["workflowId"], run["workflowId"]);
}

#[tokio::test]
async fn execute_stops_waiting_at_a_named_task_or_at_the_deployments_limit() {
    let settings = Settings { longest_wait: Duration::from_millis(50), ..keyless() };
    let definition = workflow("w", &[task("first", "NOOP"), task("ask", "HUMAN")]);
    let server = Server::configured(settings, &[definition]).await;
    let run = server.ask("POST /api/workflow/execute/w/1?waitForSeconds=3600").await.json();
    assert_eq!((&run["status"], &run["signalTimeout"]), (&json!("RUNNING"), &json!(true)));
    let run = server.ask("POST /api/workflow/execute/w/1?waitUntilTaskRef=ask,first").await.json();
    assert_eq!((&run["status"], &run["signalTimeout"]), (&json!("RUNNING"), &json!(false)));
}

#[tokio::test]
async fn execute_can_answer_with_the_child_or_the_task_that_blocks_the_run() {
    let hold = with(task("hold", "WAIT"), json!({"inputParameters": {"why": "approval"}}));
    let server = Server::having(&[workflow("inner", &[hold]), parent_of("inner"), echo("w")]).await;
    let execute = async |name: &str, strategy: &str| {
        server.ask(&format!("POST /api/workflow/execute/{name}/1?returnStrategy={strategy}")).await
    };
    let child = execute("parent", "BLOCKING_WORKFLOW").await.json();
    assert_eq!(
        server.run(text(&child["workflowId"])).await["parentWorkflowId"],
        child["targetWorkflowId"]
    );
    let task = execute("parent", "BLOCKING_TASK_INPUT").await.json();
    assert_eq!(
        (&task["referenceTaskName"], &task["input"]["why"]),
        (&json!("hold"), &json!("approval"))
    );
    assert_eq!(
        (&task["status"], &task["targetWorkflowStatus"]),
        (&json!("IN_PROGRESS"), &json!("RUNNING"))
    );
    assert_eq!(execute("w", "BLOCKING_TASK").await.json()["responseType"], "TARGET_WORKFLOW");
    execute("w", "OTHER").await.refused(400, "returnStrategy");
}

#[tokio::test]
async fn a_test_runs_on_mocks_and_leaves_no_run_behind() {
    let input = json!({"n": "${work.output.n}", "queryExpression": ".n * 2"});
    let double = with(task("double", "JSON_JQ_TRANSFORM"), json!({"inputParameters": input}));
    let server = Server::having(&[workflow("w", &[task("work", "SIMPLE"), double])]).await;
    let test = json!({"name": "w", "taskRefToMockOutput": {"work": [{"output": {"n": 21}}]}});
    let run = server.send("POST /api/workflow/test", test).await.json();
    assert_eq!((&run["status"], &run["output"]["result"]), (&json!("COMPLETED"), &json!(42)));
    assert_eq!(server.get("/api/workflow/search").await["totalHits"], 0);
    let bad = json!({"name": "w", "taskRefToMockOutput": {"work": [{"status": "FINE"}]}});
    server.send("POST /api/workflow/test", bad).await.refused(400, "work[0].status");
}

#[tokio::test]
async fn a_runs_tasks_come_in_pages_and_by_status() {
    let mut tasks: Vec<_> = (0..20).map(|n| task(&format!("t{n}"), "NOOP")).collect();
    tasks.push(task("ask", "HUMAN"));
    let server = Server::having(&[workflow("w", &tasks)]).await;
    let id = server.start("w").await;
    let page =
        async |query: &str| server.ask(&format!("GET /api/workflow/{id}/tasks?{query}")).await;
    let first = page("").await.json();
    assert_eq!((&first["totalHits"], first["results"].as_array().unwrap().len()), (&json!(21), 15));
    assert_eq!(each(&page("start=18&count=2").await.json()["results"], "seq"), json!([19, 20]));
    let open = page("status=SCHEDULED&status=IN_PROGRESS").await.json();
    assert_eq!(each(&open["results"], "referenceTaskName"), json!(["ask"]));
    page("status=OPEN").await.refused(400, "IN_PROGRESS");
    page("count=-1").await.refused(400, "count");
}
