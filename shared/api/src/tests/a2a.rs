use std::time::Duration;

use convoke_a2a::WATCHER_HEADER;
use serde_json::{Value, json};

use super::support::*;
use crate::Settings;

pub(super) const OWN: (&str, &str) = ("authorization", "Bearer the-self-token");

pub(super) fn envelope(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
}

pub(super) fn message(id: &str) -> Value {
    json!({"messageId": id, "role": "user", "parts": [{"kind": "text", "text": id}]})
}

pub(super) async fn call(server: &Server, method: &str, params: Value) -> Value {
    let response = server.send("POST /a2a/w", envelope(method, params)).await.json();
    assert_eq!(response["id"], 7);
    response
}

pub(super) async fn send(server: &Server, message: Value) -> Value {
    call(server, "message/send", json!({"message": message})).await
}

pub(super) fn two_questions() -> Value {
    let first = with(task("first", "HUMAN"), json!({"inputParameters": {"question": "Why?"}}));
    served(workflow("w", &[first, task("second", "WAIT")]))
}

/// Serves it with one more setting.
pub(super) fn set(definition: Value, name: &str, value: Value) -> Value {
    let mut definition = served(definition);
    definition["metadata"][format!("a2a.{name}")] = value;
    definition
}

/// It completes in its first step.
pub(super) fn giving(output: Value) -> Value {
    served(with(workflow("w", &[task("rest", "NOOP")]), json!({"outputParameters": output})))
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
    let modes = json!(["text/plain", "image/*"]);
    let server = Server::having(&[set(echo("w"), "input_modes", modes)]).await;
    let parts = [
        (json!({"kind": "file", "file": {"bytes": "aGk="}}), -32005),
        (json!({"url": "a", "mediaType": "audio/ogg"}), -32005),
        (json!({"raw": "not Base64!", "mediaType": "image/png"}), -32602),
        (json!({"video": "a"}), -32602),
    ];
    for (part, code) in parts {
        let sent = with(message("m"), json!({"parts": [{"text": "a"}, part]}));
        assert_eq!(send(&server, sent).await["error"]["code"], code);
    }
    assert_eq!(call(&server, "message/stream", json!({})).await["error"]["code"], -32602);
    for (kind, code) in [("application/json", -32700), ("text/plain", -32005)] {
        let answered = server.raw("POST /a2a/w", &[("content-type", kind)], "hello".into()).await;
        assert_eq!(answered.json()["error"]["code"], code);
    }
    let future = server.send("POST /a2a/w?A2A-Version=9.0", envelope("GetTask", json!({}))).await;
    assert_eq!(future.json()["error"]["code"], -32009);
    assert_eq!(server.get("/api/workflow/search").await["totalHits"], 0);
}

#[tokio::test]
async fn only_the_deployments_own_call_stands_under_the_task_that_it_names() {
    let server = Server::having(&[two_questions(), workflow("above", &[task("a", "HUMAN")])]).await;
    let start = json!({"name": "above", "context": {"workspace": "sales"}});
    let watcher = format!("{}.0", server.send("POST /api/workflow", start).await.id());
    let headers = [(WATCHER_HEADER, watcher.as_str()), OWN];
    let body = envelope("message/send", json!({"message": message("m")})).to_string();
    let cases = [(&headers[..1], (0, Value::Null)), (&headers[..], (1, json!("sales")))];
    for (headers, expected) in cases {
        let sent = server.raw("POST /a2a/w", headers, body.clone().into()).await.json();
        let id = text(&sent["result"]["id"]).parse().unwrap();
        let reader = server.session.reader();
        let seen = reader.read(id, |run, _| (run.start.depth, run.context()["workspace"].clone()));
        assert_eq!(seen.await.unwrap(), expected);
    }
}

#[tokio::test]
async fn files_and_data_that_is_no_object_reach_the_workflow() {
    let server = Server::having(&[served(echo("w"))]).await;
    let inline = json!({"bytes": "aGk=", "name": "a.txt", "mimeType": "text/plain"});
    let parts = json!([{"kind": "file", "file": inline}, {"url": "s3://b/k"}, {"data": [1]}]);
    let sent = with(message("m"), json!({"parts": parts, "metadata": {"trace": "t"}}));
    let task = &send(&server, sent).await["result"];
    let seen = &task["artifacts"][0]["parts"][0]["data"]["seen"];
    let inline = json!({"raw": "aGk=", "filename": "a.txt", "mediaType": "text/plain"});
    assert_eq!(seen["_a2a_files"], json!([inline, {"url": "s3://b/k"}]));
    assert_eq!(seen["_a2a_data"], json!([[1]]));
    assert_eq!(seen["_a2a_metadata"], json!({"trace": "t"}));
}

#[tokio::test]
async fn a_plain_message_stands_in_only_for_a_task_that_the_caller_never_saw() {
    let server = Server::having(&[giving(json!({"_a2a_message": "hello"}))]).await;
    let plain = &send(&server, message("m")).await["result"];
    assert_eq!((&plain["kind"], &plain["taskId"]), (&json!("message"), &Value::Null));
    let hasty = json!({"message": message("n"), "configuration": {"blocking": false}});
    let task = &call(&server, "message/send", hasty).await["result"];
    assert_eq!((&task["kind"], &task["artifacts"]), (&json!("task"), &Value::Null));
    assert_eq!(task["status"]["message"]["parts"], plain["parts"]);
}

#[tokio::test]
async fn malformed_artifacts_fail_the_task_and_are_named() {
    let twin = json!({"artifactId": "a", "parts": [{"text": "x"}]});
    let cases = [
        (json!([{"parts": []}]), "`_a2a_artifacts[0]` is malformed: `parts`"),
        (json!([twin, twin]), "`_a2a_artifacts[1]` is malformed: another"),
        (json!("text"), "must be a list"),
    ];
    for (artifacts, words) in cases {
        let server = Server::having(&[giving(json!({"_a2a_artifacts": artifacts}))]).await;
        let status = &send(&server, message("m")).await["result"]["status"];
        assert_eq!(status["state"], "failed");
        assert!(text(&status["message"]["parts"][0]["text"]).contains(words), "{status}");
    }
}

#[tokio::test]
async fn history_has_each_question_and_answer_once_and_can_be_cut() {
    let server = Server::having(&[two_questions()]).await;
    let asked = send(&server, message("start")).await["result"].clone();
    for id in ["one", "one", "two"] {
        send(&server, with(message(id), json!({"taskId": asked["id"]}))).await;
    }
    let history = async |length: Value| {
        let params = json!({"id": asked["id"], "historyLength": length});
        call(&server, "tasks/get", params).await["result"]["history"].clone()
    };
    let all = history(Value::Null).await;
    assert_eq!(each(&all, "role"), json!(["user", "agent", "user", "agent", "user"]));
    assert_eq!((&all[0]["taskId"], &all[1]), (&asked["id"], &asked["status"]["message"]));
    assert_eq!(each(&history(json!(1)).await, "messageId"), json!(["two"]));
    assert_eq!((history(json!(0)).await, history(json!(99)).await), (Value::Null, all));
}

#[tokio::test]
async fn an_agent_may_keep_to_one_version_and_may_take_repeats_as_new() {
    let server = Server::having(&[set(echo("w"), "versions", json!(1.0))]).await;
    assert_eq!(send(&server, message("m")).await["error"]["code"], -32009);
    assert!(server.get("/.well-known/agent-card.json").await["url"].is_null());

    let server = Server::having(&[set(echo("w"), "deduplicate", json!(false))]).await;
    let (first, second) = (send(&server, message("m")).await, send(&server, message("m")).await);
    assert_ne!(text(&first["result"]["id"]), second["result"]["id"]);

    let refused = server.send("POST /api/metadata/workflow", set(echo("x"), "versions", json!(2)));
    assert!(refused.await.refused(400, "").to_string().contains("metadata.a2a.versions"));
}

#[tokio::test]
async fn a_task_too_large_to_send_is_a_json_rpc_error() {
    let settings = Settings { largest_reply: Some(1000), ..keyless() };
    let server = Server::configured(settings, &[served(echo("w"))]).await;
    let error = &send(&server, message(&"m".repeat(1000))).await["error"];
    assert_eq!(error["code"], -32603);
    assert!(text(&error["message"]).contains("limit of 1000 bytes"), "{error}");
}

#[tokio::test]
async fn a_follow_up_is_no_approval() {
    let mut guarded = served(echo("w"));
    guarded["metadata"]["hooks"] = json!([{"before": "task", "then": "ask"}]);
    let hasty = Settings { longest_wait: Duration::from_millis(50), ..keyless() };
    let server = Server::configured(hasty, &[guarded]).await;
    let id = send(&server, message("m")).await["result"]["id"].clone();
    let yes = json!({"taskId": id, "parts": [{"data": {"approved": true}}]});
    assert_eq!(send(&server, with(message("yes"), yes)).await["error"]["code"], -32004);
    let task = &call(&server, "tasks/get", json!({"id": id})).await["result"];
    assert_eq!(task["status"]["state"], "working");
    assert_eq!(each(&task["history"], "messageId"), json!(["m"]));
    let reader = server.session.reader();
    let waits = reader
        .read(text(&id).parse().unwrap(), |run, plan| run.pending_approval(plan, 0).is_some());
    assert!(waits.await.unwrap());
}
