//! Who may call each route. The rules are written out here, apart from the table, so that a new
//! route fails this test until someone has decided on its rule.

use axum::body::Body;
use convoke_runtime::Scope;
use serde_json::{Value, json};

use super::support::*;
use crate::table;

/// The scopes that open each route besides admin, with `{}` for each parameter. The first match wins.
/// `operator` is the deployment's own key alone.
const RULES: &[(&str, &[&str])] = &[
    (
        "open",
        &[
            "GET /health",
            "GET /ready",
            "POST /api/token",
            "POST /api/push/{}",
            "POST /api/webhooks/{}",
        ],
    ),
    ("read run work approve a2a", &["GET /api/openapi.json"]),
    ("read approve", &["GET /api/workflow/{}/approvals", "GET /api/approvals/{}"]),
    ("approve", &["POST /api/approvals/{}/approve", "POST /api/approvals/{}/deny"]),
    (
        "read",
        &[
            "GET /api/metadata/workflow",
            "GET /api/metadata/workflow/latest-versions",
            "GET /api/metadata/workflow/names",
            "GET /api/metadata/workflow/names-and-versions",
            "GET /api/metadata/workflow/{}",
            "GET /api/metadata/workflow/{}/versions",
            "POST /api/metadata/workflow/validate",
            "GET /api/metadata/taskdefs",
            "GET /api/metadata/taskdefs/{}",
            "GET /api/flows/{}",
            "GET /api/releases",
            "GET /api/workflow/{}",
            "GET /api/workflow/{}/status",
            "GET /api/workflow/{}/tasks",
            "GET /api/workflow/{}/events",
            "GET /api/workflow/{}/stream",
            "GET /metrics",
            "GET /api/workflow/{}/evidence",
            "GET /api/workflow/{}/fork",
            "GET /api/workflow/{}/usage",
            "GET /api/cost",
            "GET /api/workflow/running/{}",
            "GET /api/workflow/{}/correlated/{}",
            "POST /api/workflow/{}/correlated",
            "GET /api/workflow/search",
            "GET /api/workflow/search-v2",
            "GET /api/tasks/{}",
            "GET /api/tasks/{}/log",
            "GET /api/tasks/queue/size",
            "GET /api/tasks/queue/sizes",
            "GET /api/tasks/queue/all",
            "POST /api/workflow/correlated/batch",
            "POST /api/agent/compile",
            "GET /api/agent/list",
            "GET /api/agent/{}",
            "GET /api/agent/{}/status",
            "GET /api/agent/stream/{}",
            "GET /api/agent/execution/{}",
            "GET /api/agent/executions",
        ],
    ),
    (
        "run",
        &[
            "POST /api/workflow",
            "POST /api/workflow/{}",
            "POST /api/workflow/execute/{}/{}",
            "POST /api/workflow/test",
            "PUT /api/workflow/{}/pause",
            "PUT /api/workflow/{}/resume",
            "POST /api/workflow/{}/retry",
            "POST /api/workflow/{}/restart",
            "POST /api/workflow/{}/rerun",
            "POST /api/workflow/{}/fork",
            "PUT /api/workflow/{}/skiptask/{}",
            "DELETE /api/workflow/{}",
            "POST /api/workflow/{}/cancel",
            "POST /api/workflow/{}/kill",
            "POST /api/tasks/{}/{}/{}/sync",
            "POST /api/tasks/{}/{}/signal",
            "POST /api/tasks/{}/{}/signal/sync",
            "POST /api/agent/deploy",
            "POST /api/agent/start",
            "POST /api/agent/{}/stop",
            "POST /api/agent/{}/signal",
        ],
    ),
    (
        "work",
        &[
            "GET /api/tasks/poll/{}",
            "GET /api/tasks/poll/batch/{}",
            "POST /api/tasks",
            "POST /api/tasks/update-v2",
            "POST /api/tasks/{}/log",
        ],
    ),
    ("run a2a", &["GET /api/threads/{}/{}", "DELETE /api/threads/{}/{}"]),
    ("run approve", &["POST /api/agent/{}/respond"]),
    ("run work", &["POST /api/tasks/{}/{}/{}"]),
    (
        "a2a",
        &[
            "GET /.well-known/agent-card.json",
            "POST /ag-ui/{}",
            "POST /mcp",
            "GET /a2a",
            "GET /a2a/{}/.well-known/agent-card.json",
            "POST /a2a/{}",
            "POST /a2a/{}/message:send",
            "POST /a2a/{}/message:stream",
            "GET /a2a/{}/tasks",
            "GET /a2a/{}/tasks/{}",
            "POST /a2a/{}/tasks/{}:cancel",
            "GET /a2a/{}/tasks/{}:subscribe",
            "POST /a2a/{}/tasks/{}:subscribe",
            "POST /a2a/{}/tasks/{}/pushNotificationConfigs",
            "GET /a2a/{}/tasks/{}/pushNotificationConfigs",
            "GET /a2a/{}/tasks/{}/pushNotificationConfigs/{}",
            "DELETE /a2a/{}/tasks/{}/pushNotificationConfigs/{}",
            "GET /a2a/{}/extendedAgentCard",
        ],
    ),
    (
        "",
        &[
            "POST /api/metadata/workflow",
            "PUT /api/metadata/workflow",
            "DELETE /api/metadata/workflow/{}/{}",
            "POST /api/metadata/taskdefs",
            "PUT /api/metadata/taskdefs",
            "DELETE /api/metadata/taskdefs/{}",
            "PUT /api/flows/{}",
            "DELETE /api/flows/{}",
            "DELETE /api/agent/{}",
            "POST /api/releases",
            "POST /api/releases/rollback",
            "DELETE /api/workflow/{}/remove",
            "GET /api/workflow/{}/erasure",
            "POST /api/workflow/{}/erasure",
            "POST /api/erasures",
            "POST /api/workflow/{}/budget",
            "POST /api/keys",
            "GET /api/keys",
            "DELETE /api/keys/{}",
            "GET /api/audit",
            "GET /api/workflow/{}/origin",
            "GET /api/workflow/{}/export",
            "POST /api/workflow/{}/freeze",
            "POST /api/workflow/{}/thaw",
            "POST /api/imports",
            "POST /api/imports/parts",
        ],
    ),
    ("operator", &["POST /api/doctor", "POST /api/redrive"]),
];

const CANARY: &str = "ours-alone";

/// Puts what `value` gives for each parameter's name in its place.
fn fill(path: &str, value: impl Fn(&str) -> String) -> String {
    let pieces = path.split(['{', '}']).enumerate();
    pieces
        .map(|(index, piece)| if index % 2 == 0 { piece.to_owned() } else { value(piece) })
        .collect()
}

impl Server {
    async fn as_holder(&self, key: &str, line: &str, body: &Value) -> Answered {
        let headers = [
            ("x-authorization", key),
            ("content-type", "application/json"),
            ("a2a-version", "1.0"),
        ];
        let body = body.as_str().map_or_else(|| body.to_string(), str::to_owned);
        self.raw(line, &headers, Body::from(body)).await
    }

    async fn key(&self, grant: Value) -> String {
        text(&self.as_holder(KEY, "POST /api/keys", &grant).await.json()["secret"]).to_owned()
    }
}

#[tokio::test]
async fn every_route_has_a_rule_and_keeps_to_it() {
    let server = Server::configured(keyed(), &[]).await;
    let mut keys = Vec::new();
    for scope in Scope::ALL {
        keys.push((
            scope.name(),
            server.key(json!({"actor": scope.name(), "scopes": [scope]})).await,
        ));
    }
    let routes = table::routes();
    assert_eq!(routes.len(), RULES.iter().map(|(_, lines)| lines.len()).sum::<usize>());
    for route in routes {
        let named = format!("{} {}", route.method, fill(route.path, |_| "{}".to_owned()));
        let rule = RULES.iter().find(|(_, lines)| lines.contains(&named.as_str()));
        let (scopes, _) =
            rule.unwrap_or_else(|| panic!("{named} has no rule: decide on one, and add it here"));
        for path in route.paths().filter(|_| *scopes != "open") {
            let line = format!("{} {}", route.method, fill(path, |_| "1".to_owned()));
            server.ask(&line).await.refused(401, "API key");
            for (scope, key) in &keys {
                let status = server.as_holder(key, &line, &json!({})).await.status;
                let is_admin = *scope == "admin" && *scopes != "operator";
                let is_let_in = is_admin || scopes.split(' ').any(|each| each == *scope);
                assert!(
                    status != 401 && (status != 403) == is_let_in,
                    "{line} gave {scope} a {status}"
                );
            }
        }
    }
}

#[tokio::test]
async fn no_route_shows_or_changes_anything_of_another_namespace() {
    let flow = format!(
        "description: {CANARY}\na2a: {{enabled: true}}\nag_ui: {{enabled: true}}\nsteps:\n- {{id: all, type: parallel, branches: {{
          a: [{{id: w, type: task, task_type: SIMPLE, input: {{is: {CANARY}}}}}],
          b: [{{id: ask, type: approval, prompt: {CANARY}}}], c: [{{id: hold, type: task, task_type: WAIT}}]}}}}
- {{id: talk, type: agent, model: openai/m, goal: Talk., memory: true}}"
    );
    let server = Server::configured(keyed(), &[]).await;
    let ours = async |line: &str, body: Value| server.as_holder(KEY, line, &body).await;
    ours("PUT /api/metadata/taskdefs", json!({"name": "w", "description": CANARY}))
        .await
        .empty(200);
    ours("PUT /api/flows/w", flow.into()).await.json();
    let message = json!({"messageId": "m", "contextId": "w", "role": "ROLE_USER", "parts": [{"text": CANARY}]});
    let send = json!({"message": message, "configuration": {"returnImmediately": true}});
    // A thread is kept under its actor, so the other namespace's has the same name.
    let namesake = server.key(json!({"actor": "other", "scopes": ["a2a"]})).await;
    let sent = server.as_holder(&namesake, "POST /a2a/w/message:send", &send).await.json();
    let run = text(&sent["task"]["id"]).to_owned();
    let approval =
        ours(&format!("GET /api/workflow/{run}/approvals"), json!({})).await.json()[0].clone();
    let key =
        ours("POST /api/keys", json!({"actor": CANARY, "scopes": ["read"]})).await.json()["id"]
            .clone();
    let lines = [
        &format!("GET /api/workflow/{run}"),
        "GET /api/releases",
        "GET /api/tasks/queue/all",
        "GET /api/keys",
        "GET /api/threads/w/w?caller=other",
    ];
    let state = async || {
        let mut seen = Vec::new();
        for line in lines {
            seen.push(ours(line, json!({})).await.json());
        }
        seen
    };
    let theirs =
        server.key(json!({"actor": "other", "scopes": ["admin"], "namespace": "other"})).await;
    let before = state().await;
    assert_eq!(before[2], json!({"w": 1}));
    assert_eq!(before[4]["messages"][0]["content"], CANARY);

    let worker_task =
        json!({"workflowInstanceId": run, "taskId": format!("{run}.1"), "status": "COMPLETED"});
    let bodies = [
        json!({"name": "w"}),
        json!({"digest": approval["digest"]}),
        worker_task,
        json!({"prune": true}),
        json!({}),
    ];
    for (route, body) in
        table::routes().iter().flat_map(|route| bodies.iter().map(move |body| (route, body)))
    {
        for subject in [run.as_str(), text(&approval["taskId"]), "w", text(&key)] {
            let path = fill(route.path, |name| match name {
                "version" => "1".to_owned(),
                "status" => "COMPLETED".to_owned(),
                "name" | "flow" | "thread" | "ref" | "correlationId" | "taskType" => "w".to_owned(),
                _ => subject.to_owned(),
            });
            let answered = server
                .as_holder(&theirs, &format!("{} {path}?timeout=1", route.method), body)
                .await;
            let is_about_ours = path.contains(&run) && !path.starts_with("/api/push");
            assert!(!answered.text.contains(CANARY), "{path} showed {}", answered.text);
            assert!(!is_about_ours || answered.status >= 400, "{path} gave {answered:?}");
            assert!(
                answered.status != 200
                    || route.path == "/api/audit"
                    || !answered.text.contains(&run),
                "{path}"
            );
        }
    }
    assert_eq!(state().await, before);
    let elsewhere = json!({"actor": "spy", "scopes": ["read"], "namespace": "default"});
    server.as_holder(&theirs, "POST /api/keys", &elsewhere).await.refused(403, "only there");
}

#[tokio::test]
async fn a_key_and_its_token_work_until_it_is_revoked_and_are_never_stored() {
    let server = Server::configured(keyed(), &[workflow("w", &[task("only", "NOOP")])]).await;
    let made = server
        .as_holder(KEY, "POST /api/keys", &json!({"actor": "app", "scopes": ["run"]}))
        .await
        .json();
    let key = text(&made["secret"]);
    let token =
        server.send("POST /api/token", json!({"keySecret": key})).await.json()["token"].clone();
    let inline = json!({"workflowDef": workflow("own", &[task("only", "NOOP")])});
    for credential in [key, text(&token)] {
        server.as_holder(credential, "POST /api/workflow/w", &json!({})).await.id();
        server
            .as_holder(credential, "POST /api/workflow", &inline)
            .await
            .refused(403, "scope admin");
        assert!(!server.has_stored(credential) && server.has_stored(text(&made["id"])));
    }
    server
        .as_holder(KEY, &format!("DELETE /api/keys/{}", text(&made["id"])), &json!({}))
        .await
        .empty(200);
    for credential in [key, text(&token)] {
        server
            .as_holder(credential, "POST /api/workflow/w", &json!({}))
            .await
            .refused(401, "API key");
    }
}

#[tokio::test]
async fn a_caller_over_its_rate_is_told_when_to_come_back_and_others_go_on() {
    let server = Server::configured(keyed(), &[]).await;
    let key = server.key(json!({"actor": "eager", "scopes": ["read"], "rate": 30})).await;
    let mut answers = Vec::new();
    for _ in 0..61 {
        answers.push(server.as_holder(&key, "GET /api/releases", &json!({})).await);
    }
    // A new minute may begin on the way.
    let refused = answers.iter().position(|answered| answered.status == 429).unwrap();
    assert!(refused >= 30 && answers[refused].text.contains("30 requests a minute"));
    assert!((1..=60).contains(
        &answers[refused].headers["retry-after"].to_str().unwrap().parse::<u32>().unwrap()
    ));
    server.as_holder(KEY, "GET /api/releases", &json!({})).await.json();
}

#[tokio::test]
async fn the_audit_log_tells_who_registered_and_controlled_what_in_pages() {
    let server = Server::configured(keyed(), &[]).await;
    let key = server.key(json!({"actor": "ops", "scopes": ["admin"]})).await;
    let ask = async |line: &str, body: Value| server.as_holder(&key, line, &body).await;
    ask("PUT /api/metadata/workflow", workflow("w", &[task("hold", "WAIT")])).await.json();
    let id = ask("POST /api/workflow/w", json!({})).await.id();
    for _ in 0..20 {
        ask(&format!("PUT /api/workflow/{id}/resume"), json!({})).await.refused(409, "");
    }
    let newest = ask("GET /api/audit?count=20", json!({})).await.json();
    assert_eq!(each(&newest, "status"), json!(vec![409; 20]));
    let rest =
        ask(&format!("GET /api/audit?before={}", newest[19]["number"]), json!({})).await.json();
    assert_eq!(each(&rest, "request"), json!(["PUT /api/metadata/workflow", "POST /api/keys"]));
    assert_eq!((each(&rest, "actor"), &rest[0]["detail"]), (json!(["ops", "api"]), &json!("w")));
}
