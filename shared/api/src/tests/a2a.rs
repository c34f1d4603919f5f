use std::time::Duration;

use convoke_a2a::{DEPTH_HEADER, WATCHER_HEADER};
use serde_json::{Value, json};

use super::support::*;
use crate::Settings;

const OWN: (&str, &str) = ("authorization", "Bearer the-self-token");

fn envelope(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
}

fn message(id: &str) -> Value {
    json!({"messageId": id, "role": "user", "parts": [{"kind": "text", "text": id}]})
}

async fn call(server: &Server, method: &str, params: Value) -> Value {
    let response = server.send("POST /a2a/w", envelope(method, params)).await.json();
    assert_eq!(response["id"], 7);
    response
}

async fn send(server: &Server, message: Value) -> Value {
    call(server, "message/send", json!({"message": message})).await
}

fn two_questions() -> Value {
    let first = with(task("first", "HUMAN"), json!({"inputParameters": {"question": "Why?"}}));
    served(workflow("w", &[first, task("second", "WAIT")]))
}

#[tokio::test]
async fn a_blocking_send_maps_its_parts_to_the_input_and_the_output_to_an_artifact() {
    let server = Server::having(&[served(echo("w"))]).await;
    let data = json!({"n": 9_007_199_254_740_993_u64, "_a2a_text": "not this"});
    let parts = json!([{"text": "a"}, {"data": {"n": 1, "m": 2}}, {"text": "b"}, {"data": data}]);
    let sent = with(message("m"), json!({"parts": parts, "contextId": "c"}));
    let task = &send(&server, sent).await["result"];
    assert_eq!((&task["status"]["state"], &task["contextId"]), (&json!("completed"), &json!("c")));
    let seen = json!({
        "n": data["n"], "m": 2, "_a2a_text": "a\nb", "_a2a_message_id": "m", "_a2a_context_id": "c",
    });
    let parts = json!([{"kind": "data", "data": {"seen": seen}}]);
    let artifact = json!({"artifactId": "workflow-output", "name": "output", "parts": parts});
    assert_eq!(task["artifacts"], json!([artifact]));
    assert_eq!(server.run(text(&task["id"])).await["correlationId"], "c");
}

#[tokio::test]
async fn a_resend_gives_the_first_task_at_every_path_but_not_to_another_caller() {
    let server = Server::having(&[served(echo("w"))]).await;
    let first = send(&server, message("m")).await["result"].clone();
    assert_eq!(first["contextId"], first["id"]);
    let again = envelope("SendMessage", json!({"message": message("m")}));
    for path in ["/a2a/w/", "/a2a/w/rpc", "/api/a2a/workflow/w", "/api/a2a/workflow/w/rpc"] {
        let task =
            &server.send(&format!("POST {path}"), again.clone()).await.json()["result"]["task"];
        assert_eq!(
            (&task["id"], &task["status"]["state"]),
            (&first["id"], &json!("TASK_STATE_COMPLETED"))
        );
    }
    let own = server.raw("POST /a2a/w", &[OWN], again.to_string().into()).await.json();
    assert_ne!(text(&own["result"]["task"]["id"]), first["id"]);
}

#[tokio::test]
async fn a_send_answers_with_a_working_task_when_told_to_or_when_time_is_up() {
    let timed = with(task("nap", "WAIT"), json!({"inputParameters": {"duration": "1 day"}}));
    let definitions = [served(workflow("w", &[timed]))];
    let patient = Settings { longest_wait: Duration::MAX, ..keyless() };
    let hasty = Settings { longest_wait: Duration::from_millis(50), ..keyless() };
    for (settings, blocking) in [(patient, false), (hasty, true)] {
        let server = Server::configured(settings, &definitions).await;
        let params = json!({"message": message("m"), "configuration": {"blocking": blocking}});
        assert_eq!(
            call(&server, "message/send", params).await["result"]["status"]["state"],
            "working"
        );
    }
}

#[tokio::test]
async fn each_follow_up_answers_one_question_and_each_question_has_its_own_id() {
    let server = Server::having(&[two_questions()]).await;
    let task = send(&server, message("start")).await["result"].clone();
    assert_eq!(task["status"]["state"], "input-required");
    assert_eq!(task["status"]["message"]["parts"][1]["data"], json!({"question": "Why?"}));
    let answer = |id: &str| with(message(id), json!({"taskId": task["id"]}));

    let elsewhere = with(answer("one"), json!({"contextId": "other"}));
    assert_eq!(send(&server, elsewhere).await["error"]["code"], -32602);
    let next = send(&server, answer("one")).await["result"]["status"].clone();
    assert_eq!(next["state"], "input-required");
    assert_ne!(next["message"]["messageId"], task["status"]["message"]["messageId"]);
    assert_eq!(send(&server, answer("one")).await["result"]["status"], next);

    let done = send(&server, answer("two")).await;
    assert_eq!(done["result"]["artifacts"][0]["parts"][0]["data"]["_a2a_text"], "two");
    assert_eq!(send(&server, answer("two")).await, done);
    assert_eq!(send(&server, answer("three")).await["error"]["code"], -32004);
}

#[tokio::test]
async fn a_paused_task_is_working_and_a_task_is_cancelled_only_once() {
    let server = Server::having(&[two_questions()]).await;
    let id = send(&server, message("m")).await["result"]["id"].clone();
    server.ask(&format!("PUT /api/workflow/{}/pause", text(&id))).await.empty(200);
    let params = json!({"id": id});
    assert_eq!(
        call(&server, "tasks/get", params.clone()).await["result"]["status"]["state"],
        "working"
    );
    let canceled = call(&server, "CancelTask", params.clone()).await;
    assert_eq!(canceled["result"]["status"]["state"], "TASK_STATE_CANCELED");
    assert_eq!(call(&server, "tasks/cancel", params).await["error"]["code"], -32002);
}

#[tokio::test]
async fn a_failed_task_gives_its_reason_and_no_artifact() {
    let input = json!({"terminationStatus": "FAILED", "terminationReason": "no budget", "workflowOutput": {"a": 1}});
    let stop = with(task("stop", "TERMINATE"), json!({"inputParameters": input}));
    let server = Server::having(&[served(workflow("w", &[stop]))]).await;
    let task = &send(&server, message("m")).await["result"];
    assert_eq!((&task["status"]["state"], &task["artifacts"]), (&json!("failed"), &Value::Null));
    assert_eq!(task["status"]["message"]["parts"][0]["text"], "no budget");
}

#[tokio::test]
async fn another_workflows_task_is_not_found() {
    let server = Server::having(&[two_questions(), workflow("other", &[task("a", "HUMAN")])]).await;
    let stranger = server.start("other").await;
    for id in [&stranger, NO_SUCH_RUN, "nonsense"] {
        for method in ["tasks/get", "tasks/cancel", "GetTask"] {
            assert_eq!(call(&server, method, json!({"id": id})).await["error"]["code"], -32001);
        }
        let follow_up = with(message("m"), json!({"taskId": id}));
        assert_eq!(send(&server, follow_up).await["error"]["code"], -32001);
    }
    let unserved = envelope("tasks/get", json!({"id": stranger}));
    assert_eq!(server.send("POST /a2a/other", unserved).await.json()["error"]["code"], -32001);
    assert_eq!(server.run(&stranger).await["status"], "RUNNING");
}

#[tokio::test]
async fn what_cannot_be_used_is_refused_and_starts_nothing() {
    let server = Server::having(&[served(echo("w"))]).await;
    let file = json!({"kind": "file", "file": {"bytes": "aGk="}});
    for (part, code) in
        [(file, -32005), (json!({"url": "a"}), -32005), (json!({"data": [1]}), -32602)]
    {
        let sent = with(message("m"), json!({"parts": [{"text": "a"}, part]}));
        assert_eq!(send(&server, sent).await["error"]["code"], code);
    }
    assert_eq!(call(&server, "message/stream", json!({})).await["error"]["code"], -32004);
    for (kind, code) in [("application/json", -32700), ("text/plain", -32005)] {
        let answered = server.raw("POST /a2a/w", &[("content-type", kind)], "hello".into()).await;
        assert_eq!(answered.json()["error"]["code"], code);
    }
    let future = server.send("POST /a2a/w?A2A-Version=9.0", envelope("GetTask", json!({}))).await;
    assert_eq!(future.json()["error"]["code"], -32009);
    assert_eq!(server.get("/api/workflow/search").await["totalHits"], 0);
}

#[tokio::test]
async fn only_the_deployment_itself_is_believed_about_depth_and_watcher() {
    let server = Server::having(&[two_questions()]).await;
    let watcher = format!("{NO_SUCH_RUN}.3");
    let lineage = [(DEPTH_HEADER, "5"), (WATCHER_HEADER, &watcher), OWN];
    let body = envelope("message/send", json!({"message": message("m")})).to_string();
    for (headers, expected) in [(&lineage[..2], (0, false)), (&lineage[..], (5, true))] {
        let sent = server.raw("POST /a2a/w", headers, body.clone().into()).await.json();
        let id = text(&sent["result"]["id"]).parse().unwrap();
        // Watchers are private to the engine, so this looks for one in the state's debug form.
        let seen = server
            .runtime
            .read(id, |run, _| (run.start.depth, format!("{run:?}").contains(NO_SUCH_RUN)));
        assert_eq!(seen.await.unwrap(), expected);
    }
}

#[tokio::test]
async fn a_task_too_large_to_send_is_a_json_rpc_error() {
    let settings = Settings { largest_reply: Some(1000), ..keyless() };
    let server = Server::configured(settings, &[served(echo("w"))]).await;
    let error = &send(&server, message(&"m".repeat(1000))).await["error"];
    assert_eq!(error["code"], -32603);
    assert!(text(&error["message"]).contains("limit of 1000 bytes"), "{error}");
}
