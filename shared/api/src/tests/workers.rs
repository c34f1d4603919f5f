use std::time::Duration;

use serde_json::{Value, json};

use super::support::*;
use crate::Settings;

fn one_step() -> Value {
    workflow("w", &[task("work", "SIMPLE")])
}

#[tokio::test]
async fn a_worker_polls_and_reports_and_a_repeat_is_ignored() {
    let server = Server::having(&[one_step()]).await;
    server.ask("GET /api/tasks/poll/work").await.empty(204);
    let id = server.start("w").await;
    let task = server.get("/api/tasks/poll/work?workerid=me&domain=").await;
    assert_eq!((&task["status"], &task["workerId"]), (&json!("IN_PROGRESS"), &json!("me")));
    assert_eq!(
        server.send("POST /api/tasks", result(&task, "COMPLETED")).await.id(),
        task["taskId"]
    );
    server.send("POST /api/tasks", result(&task, "FAILED")).await.id();
    assert_eq!(server.until(&id, "COMPLETED").await["output"], json!({"by": "work"}));
    let read = server.get(&format!("/api/tasks/{}", text(&task["taskId"]))).await;
    assert_eq!(read["status"], "COMPLETED");
}

#[tokio::test]
async fn a_result_must_name_a_real_task_and_a_status_that_a_worker_may_give() {
    let server = Server::having(&[one_step()]).await;
    let id = server.start("w").await;
    let good = result(&server.take("work").await, "COMPLETED");
    for line in ["POST /api/tasks", "POST /api/tasks/update-v2"] {
        let report = |change| server.send(line, with(good.clone(), change));
        report(json!({"taskId": "nonsense"})).await.refused(404, "no task");
        report(json!({"taskId": format!("{id}.99")})).await.refused(404, "no task");
        report(json!({"workflowInstanceId": NO_SUCH_RUN})).await.refused(404, "no task");
        report(json!({"status": "DONE"})).await.refused(400, "status");
        report(json!({"status": "SKIPPED"})).await.refused(400, "status");
        server.ask(line).await.refused(400, "taskId");
    }
}

#[tokio::test]
async fn a_batch_poll_takes_up_to_its_count_and_the_queues_show_the_rest() {
    let settings = Settings { longest_wait: Duration::ZERO, ..keyless() };
    let server = Server::configured(settings, &[one_step()]).await;
    assert_eq!(server.get("/api/tasks/poll/batch/work?timeout=5000").await, json!([]));
    server.ask("GET /api/tasks/poll/batch/work?timeout=5001").await.refused(400, "5000 ms");
    for _ in 0..3 {
        server.start("w").await;
    }
    assert_eq!(server.get("/api/tasks/poll/batch/work?count=0").await, json!([]));
    assert_eq!(
        each(&server.get("/api/tasks/poll/batch/work?count=2").await, "pollCount"),
        json!([1, 1])
    );
    assert_eq!(server.get("/api/tasks/queue/size?taskType=work").await, 1);
    assert_eq!(server.get("/api/tasks/queue/all").await, json!({"work": 1}));
    let sizes = server.get("/api/tasks/queue/sizes?taskType=work&taskType=other").await;
    assert_eq!(sizes, json!({"work": 1, "other": 0}));
    server.ask("GET /api/tasks/queue/size").await.refused(400, "taskType");
}

#[tokio::test]
async fn update_v2_hands_a_free_worker_the_next_task_of_its_type_and_domain() {
    let server = Server::having(&[one_step()]).await;
    server.start("w").await;
    for _ in 0..2 {
        let request = json!({"name": "w", "taskToDomain": {"work": "blue"}});
        server.send("POST /api/workflow", request).await.id();
    }
    assert_eq!(server.get("/api/tasks/queue/size?taskType=work&domain=blue").await, 2);
    let first = server.get("/api/tasks/poll/work?workerid=me&domain=blue").await;
    let update = |result| server.send("POST /api/tasks/update-v2", result);
    update(with(result(&first, "IN_PROGRESS"), json!({"extendLease": true}))).await.empty(204);
    let second = update(result(&first, "COMPLETED")).await.json();
    assert_eq!((&second["domain"], &second["workerId"]), (&json!("blue"), &json!("me")));
    update(result(&second, "COMPLETED")).await.empty(204);
}

#[tokio::test]
async fn a_task_in_progress_is_offered_again_after_its_callback() {
    let server = Server::having(&[one_step()]).await;
    server.start("w").await;
    server.work("work", "IN_PROGRESS").await;
    let again = server.take("work").await;
    assert_eq!((&again["pollCount"], &again["outputData"]), (&json!(2), &json!({"by": "work"})));
    let later = with(result(&again, "IN_PROGRESS"), json!({"callbackAfterSeconds": 3600}));
    let id = server.send("POST /api/tasks", later).await.id();
    assert_eq!(server.get(&format!("/api/tasks/{id}")).await["callbackAfterSeconds"], 3600);
    server.ask("GET /api/tasks/poll/work").await.empty(204);
}

#[tokio::test]
async fn a_log_takes_raw_text_and_the_lines_of_a_result() {
    let server = Server::having(&[one_step()]).await;
    let id = server.start("w").await;
    let task = server.take("work").await;
    let log = format!("/api/tasks/{}/log", text(&task["taskId"]));
    server.ask(&format!("GET {log}")).await.empty(204);
    let called_json = [("content-type", "application/json")];
    server.raw(&format!("POST {log}"), &called_json, "not {json".into()).await.empty(200);
    let failure =
        json!({"reasonForIncompletion": "boom", "logs": [{"log": "trace", "createdTime": 1}]});
    server.send("POST /api/tasks", with(result(&task, "FAILED"), failure)).await.id();
    assert_eq!(each(&server.get(&log).await, "log"), json!(["not {json", "trace"]));
    assert_eq!(server.run(&id).await["tasks"][0]["reasonForIncompletion"], "boom");
    for method in ["GET", "POST"] {
        server.ask(&format!("{method} /api/tasks/{id}.99/log")).await.refused(404, "no task");
    }
}
