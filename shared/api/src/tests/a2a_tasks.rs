//! Whose a task is, lists of tasks, and push configurations.

use std::time::Duration;

use convoke_a2a::Code;
use convoke_runtime::Identity;
use convoke_service::a2a::Peer;
use serde_json::{Value, json};

use super::a2a::*;
use super::support::*;

async fn begin(server: &Server, id: &str, context: &str) -> String {
    let body = json!({"message": with(message(id), json!({"contextId": context}))});
    text(&server.send("POST /a2a/w/message:send", body).await.json()["task"]["id"]).to_owned()
}

/// Waits for the index.
async fn listed(server: &Server, query: &str, total: u64) -> Value {
    let has_caught_up = async {
        loop {
            match server.get(&format!("/a2a/w/tasks?{query}")).await {
                page if page["totalSize"] == total => return page,
                _ => tokio::time::sleep(Duration::from_millis(5)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, has_caught_up).await.unwrap()
}

#[tokio::test]
async fn a_run_that_the_caller_did_not_start_there_is_not_found_by_any_method() {
    let other = served(workflow("other", &[task("a", "HUMAN")]));
    let server = Server::having(&[two_questions(), other]).await;
    let sending = envelope("message/send", json!({"message": message("m")}));
    let anothers = server.raw("POST /a2a/w", &[OWN], sending.to_string().into()).await.json();
    let elsewhere = server.send("POST /a2a/other", sending).await.json();
    let methods = [
        "GetTask",
        "CancelTask",
        "SubscribeToTask",
        "CreateTaskPushNotificationConfig",
        "GetTaskPushNotificationConfig",
        "ListTaskPushNotificationConfigs",
        "DeleteTaskPushNotificationConfig",
        "SendMessage",
    ];
    let by_rest = server.start("w").await;
    for id in [text(&anothers["result"]["id"]), text(&elsewhere["result"]["id"]), &by_rest] {
        let message = with(message("n"), json!({"taskId": id}));
        let params = json!({"id": id, "taskId": id, "url": "http://localhost", "message": message});
        for method in methods {
            // A delegation of the deployment's own can be read, and no more.
            let is_found = method == "GetTask" && anothers["result"]["id"] == id;
            let code = &call(&server, method, params.clone()).await["error"]["code"];
            assert_eq!(*code, json!((!is_found).then_some(-32001)));
        }
        assert_eq!(each(&server.run(id).await["tasks"], "status"), json!(["IN_PROGRESS"]));
    }
    let own = begin(&server, "m", "c").await;
    assert_eq!(each(&listed(&server, "", 1).await["tasks"], "id"), json!([own]));
}

#[tokio::test]
async fn callers_differ_by_actor_organization_and_namespace() {
    let server = Server::having(&[two_questions()]).await;
    let exchange = async |identity| {
        let peer = Peer { is_own: false, watcher: None, is_local: false, traceparent: None };
        server
            .service
            .session(identity)
            .exchange(server.session.agents().agent("w").await.unwrap(), peer)
    };
    let owner = exchange(Identity::operator(true)).await;
    let sent = convoke_a2a::Message::read(&message("m")).unwrap();
    let id = owner.send(sent, None).await.unwrap().to_string();
    assert_eq!(owner.get(&id, None).await.unwrap().id, id);
    for stranger in [
        Identity { actor: "bob".into(), ..Identity::operator(true) },
        Identity { organization: Some("acme".into()), ..Identity::operator(true) },
        Identity { namespace: "sales".parse().unwrap(), ..Identity::operator(true) },
    ] {
        let refused = exchange(stranger).await.get(&id, None).await.unwrap_err();
        assert_eq!(refused.code, Code::TASK_NOT_FOUND);
    }
}

#[tokio::test]
async fn tasks_are_listed_newest_first_in_pages_and_by_filters() {
    let server = Server::having(&[two_questions()]).await;
    let mut ids = Vec::new();
    for (id, context) in [("a", "x"), ("b", "x"), ("c", "y"), ("d", "y"), ("e", "y")] {
        ids.push(begin(&server, id, context).await);
    }
    for id in ["one", "two"] {
        send(&server, with(message(id), json!({"taskId": ids[0]}))).await;
    }
    let done = listed(&server, "status=TASK_STATE_COMPLETED&includeArtifacts=true", 1).await;
    assert_eq!(done["tasks"][0]["artifacts"][0]["artifactId"], "workflow-output");
    listed(&server, "status=TASK_STATE_INPUT_REQUIRED", 4).await;
    listed(&server, "contextId=y", 3).await;
    listed(&server, "statusTimestampAfter=2999-01-01T00:00:00Z", 0).await;

    let all = listed(&server, "", 5).await["tasks"].clone();
    let times = each(&each(&all, "status"), "timestamp");
    assert!(times.as_array().unwrap().iter().rev().map(text).is_sorted(), "{times}");
    assert_eq!(each(&all, "artifacts"), json!([null, null, null, null, null]));
    let (mut paged, mut token) = (Vec::new(), String::new());
    for _ in 0..3 {
        let page = listed(&server, &format!("pageSize=2&pageToken={token}"), 5).await;
        paged.extend(page["tasks"].as_array().unwrap().clone());
        token = text(&page["nextPageToken"]).to_owned();
    }
    assert_eq!((json!(paged), token.as_str()), (all, ""));
    for query in ["pageSize=0", "pageSize=101", "pageToken=x", "status=BORED"] {
        assert_eq!(server.ask(&format!("GET /a2a/w/tasks?{query}")).await.status, 400);
    }
}

#[tokio::test]
async fn errors_over_http_have_a_status_and_a_reason() {
    let server = Server::having(&[two_questions()]).await;
    let cancel = format!("POST /a2a/w/tasks/{}:cancel", begin(&server, "m", "c").await);
    assert_eq!(server.ask(&cancel).await.json()["status"]["state"], "TASK_STATE_CANCELED");
    for (line, status, reason) in [
        (cancel.as_str(), 400, "TASK_NOT_CANCELABLE"),
        ("GET /a2a/w/tasks/nonsense", 404, "TASK_NOT_FOUND"),
        ("GET /a2a/w/tasks?A2A-Version=0.3", 400, "VERSION_NOT_SUPPORTED"),
    ] {
        let answered = server.ask(line).await;
        let error: Value = serde_json::from_str(&answered.text).unwrap();
        assert_eq!(answered.status, status);
        assert_eq!(error["error"]["details"][0]["reason"], reason);
    }
}

#[tokio::test]
async fn push_configurations_are_kept_out_of_the_run_and_read_in_either_dialect() {
    let server = Server::having(&[two_questions()]).await;
    let id = begin(&server, "m", "c").await;
    let path = format!("/a2a/w/tasks/{id}/pushNotificationConfigs");
    let authentication = json!({"scheme": "Bearer", "credentials": "hush"});
    let config = json!({"id": "a", "url": "http://localhost/a", "authentication": authentication});
    let stored = server.send(&format!("POST {path}"), config.clone()).await.json();
    assert_eq!(stored, with(config, json!({"taskId": id})));
    assert_eq!(server.get(&format!("{path}/a")).await, stored);
    let old = call(&server, "tasks/pushNotificationConfig/list", json!({"id": id})).await;
    assert_eq!(
        old["result"][0]["pushNotificationConfig"]["authentication"]["schemes"][0],
        "Bearer"
    );

    let reader = server.session.reader();
    let state = || reader.read(id.parse().unwrap(), |run, _| run.clone());
    let run = state().await.unwrap();
    assert!(run.subscribers().eq(["a"]) && !format!("{run:?}").contains("hush"));
    for _ in 0..2 {
        assert_eq!(server.ask(&format!("DELETE {path}/a")).await.json(), json!({}));
    }
    assert_eq!(server.get(&path).await["configs"], json!([]));
    assert_eq!(state().await.unwrap().subscribers().count(), 0);
}

#[tokio::test]
async fn a_bad_push_configuration_is_refused_and_starts_nothing() {
    let server = Server::having(&[two_questions()]).await;
    for (config, words) in [
        (json!({"url": "mailto:a@localhost"}), "http://"),
        (json!({"url": "http://localhost", "token": "a\r\nb: c"}), "printable"),
        (json!({"url": "http://localhost", "authentication": {"credentials": "c"}}), "scheme"),
        (json!({"token": "t"}), "`url`"),
    ] {
        let configuration = json!({"pushNotificationConfig": config});
        let params = json!({"message": message("m"), "configuration": configuration});
        let error = &call(&server, "message/send", params).await["error"];
        assert!(error["code"] == -32602 && text(&error["message"]).contains(words), "{error}");
    }
    assert_eq!(server.get("/api/workflow/search").await["totalHits"], 0);

    let id = begin(&server, "m", "c").await;
    for count in 1..=11 {
        let line = format!("POST /a2a/w/tasks/{id}/pushNotificationConfigs");
        let config = json!({"id": count.to_string(), "url": "http://localhost"});
        assert_eq!(server.send(&line, config).await.status, if count > 10 { 400 } else { 200 });
    }
}
