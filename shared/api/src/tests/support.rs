//! The router on the embedded back end, and small definitions to run on it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, HeaderName, Request};
use convoke_calls::{Call, Reply};
use convoke_embedded::Embedded;
use convoke_expr::{Fault, Job};
use convoke_runtime::ports::{Evaluator, Executor};
use convoke_runtime::{Identity, Limits, Outcome, Parts, Runtime};
use convoke_service::{Service, Session};
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;

use crate::{Settings, router};

pub const KEY: &str = "the-key";
pub const SELF_TOKEN: &str = "the-self-token";
pub const NO_SUCH_RUN: &str = "00000000-0000-4000-8000-000000000000";
/// Only a broken test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Answers every HTTP task with its body.
struct Echo;

#[async_trait]
impl Executor for Echo {
    async fn call(&self, request: &convoke_calls::Request) -> Reply {
        let body = if let Call::Http(call) = &request.call { call.body.clone() } else { json!({}) };
        Reply::answered(Outcome::Completed(body))
    }

    fn connection_price(&self, _: &convoke_calls::Request) -> Option<f64> {
        None
    }
}

struct InProcess;

#[async_trait]
impl Evaluator for InProcess {
    async fn evaluate(&self, job: Job) -> Result<Value, Fault> {
        convoke_expr::evaluate(&job)
    }
}

pub fn keyless() -> Settings {
    Settings {
        api_key: None,
        self_token: SELF_TOKEN.into(),
        public_url: None,
        longest_wait: PATIENCE,
        longest_stream: None,
        largest_reply: None,
        oidc: crate::Oidc::default(),
    }
}

pub fn keyed() -> Settings {
    Settings { api_key: Some(KEY.into()), ..keyless() }
}

pub struct Server {
    pub service: Service,
    /// The operator's.
    pub session: Session,
    router: Router,
    dir: TempDir,
}

#[derive(Debug)]
pub struct Answered {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Server {
    pub fn new(settings: Settings, limits: Limits) -> Self {
        Self::calling(Arc::new(Echo), settings, limits)
    }

    pub fn calling(outside: Arc<dyn Executor>, settings: Settings, limits: Limits) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let embedded = Embedded::open(dir.path()).unwrap();
        let limited = convoke_runtime::Settings { limits, ..Default::default() };
        let runtime =
            Runtime::new(Parts::new(embedded.backend(), outside, Arc::new(InProcess), limited));
        tokio::spawn(embedded.run(runtime.clone()));
        let service = Service::new(runtime);
        let session = service.session(Identity::operator(true));
        Self { router: router(service.clone(), settings), service, session, dir }
    }

    pub async fn having(definitions: &[Value]) -> Self {
        Self::configured(keyless(), definitions).await
    }

    pub async fn configured(settings: Settings, definitions: &[Value]) -> Self {
        let server = Self::new(settings, Limits::default());
        server.session.definitions().register(definitions, false).await.unwrap();
        server
    }

    pub fn has_stored(&self, text: &str) -> bool {
        let mut files = self
            .dir
            .path()
            .read_dir()
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap());
        files.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }

    /// `line` reads as in "GET /health".
    pub async fn raw(&self, line: &str, headers: &[(&str, &str)], body: Body) -> Answered {
        let (method, uri) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(uri).body(body).unwrap();
        for (name, value) in [("host", "localhost:8080")].iter().chain(headers) {
            request
                .headers_mut()
                .insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        let answer = tokio::time::timeout(PATIENCE, self.router.clone().oneshot(request));
        let (head, body) = answer.await.unwrap().unwrap().into_parts();
        let text = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        Answered { status: head.status.as_u16(), headers: head.headers, text }
    }

    pub async fn send(&self, line: &str, body: Value) -> Answered {
        self.raw(line, &[], body.to_string().into()).await
    }

    pub async fn ask(&self, line: &str) -> Answered {
        self.raw(line, &[], Body::empty()).await
    }

    pub async fn get(&self, uri: &str) -> Value {
        self.ask(&format!("GET {uri}")).await.json()
    }

    pub async fn start(&self, name: &str) -> String {
        self.send("POST /api/workflow", json!({"name": name})).await.id()
    }

    pub async fn run(&self, id: &str) -> Value {
        self.get(&format!("/api/workflow/{id}")).await
    }

    pub async fn take(&self, task_type: &str) -> Value {
        let tasks = self.get(&format!("/api/tasks/poll/batch/{task_type}?timeout=5000")).await;
        assert!(tasks[0].is_object(), "no {task_type} task was offered");
        tasks[0].clone()
    }

    /// Takes a task and reports it with this status.
    pub async fn work(&self, task_type: &str, status: &str) -> Value {
        let task = self.take(task_type).await;
        self.send("POST /api/tasks", result(&task, status)).await.id();
        task
    }

    pub async fn until(&self, id: &str, status: &str) -> Value {
        let reader = self.session.reader();
        let wait = reader.wait(id.parse().unwrap(), PATIENCE, |run| run.status.as_str() == status);
        assert!(wait.await.unwrap(), "it is not {status}: {}", self.run(id).await);
        self.run(id).await
    }
}

impl Answered {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/json");
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn id(&self) -> String {
        assert_eq!(self.status, 200, "{}", self.text);
        assert_eq!(self.headers["content-type"], "text/plain; charset=utf-8");
        self.text.clone()
    }

    #[track_caller]
    pub fn empty(&self, status: u16) {
        assert_eq!((self.status, self.text.as_str()), (status, ""));
    }

    /// Checks Conductor's error shape, and that the message has `words` in it.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &str) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        let error: Value = serde_json::from_str(&self.text).unwrap();
        assert_eq!(error["status"], status);
        assert_eq!(error["retryable"], status == 503);
        assert!(text(&error["instance"]).starts_with('/'));
        assert!(text(&error["message"]).contains(words), "{error}");
        error
    }
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// One field of each item.
#[track_caller]
pub fn each(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

pub fn task(reference: &str, kind: &str) -> Value {
    json!({"name": reference, "taskReferenceName": reference, "type": kind})
}

pub fn workflow(name: &str, tasks: &[Value]) -> Value {
    json!({"name": name, "version": 1, "schemaVersion": 2, "tasks": tasks})
}

pub fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// Its output is its input, after one outside call.
pub fn echo(name: &str) -> Value {
    let input = json!({"uri": "http://localhost/", "method": "POST", "body": {"seen": "${workflow.input}"}});
    let call = with(task("call", "HTTP"), json!({"inputParameters": input}));
    with(workflow(name, &[call]), json!({"outputParameters": {"seen": "${call.output.seen}"}}))
}

pub fn parent_of(child: &str) -> Value {
    let call = with(task("child", "SUB_WORKFLOW"), json!({"subWorkflowParam": {"name": child}}));
    workflow("parent", &[call])
}

pub fn served(definition: Value) -> Value {
    with(definition, json!({"metadata": {"a2a.enabled": true, "a2a.tags": ["review"]}}))
}

pub fn result(task: &Value, status: &str) -> Value {
    json!({
        "workflowInstanceId": task["workflowInstanceId"],
        "taskId": task["taskId"],
        "status": status,
        "outputData": {"by": task["referenceTaskName"]},
    })
}
