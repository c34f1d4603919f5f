//! A loopback server that answers as it is told, and records what it was sent.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use serde_json::{Value, json};

use crate::text::{json_or_text, render};

#[derive(Clone)]
pub struct Reply(StatusCode, HeaderMap, String);

impl Reply {
    pub fn new(status: u16, body: Value) -> Self {
        Self(StatusCode::from_u16(status).unwrap(), HeaderMap::new(), render(&body))
            .header("content-type", "application/json")
    }

    pub fn ok(body: Value) -> Self {
        Self::new(200, body)
    }

    pub fn result(result: Value) -> Self {
        Self::ok(json!({"jsonrpc": "2.0", "id": 1, "result": result}))
    }

    pub fn error(code: i64) -> Self {
        Self::ok(json!({"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "no"}}))
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.1.insert(name, HeaderValue::from_str(value).unwrap());
        self
    }
}

#[derive(Clone)]
pub struct Seen {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

pub struct Mock {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    /// Gives the replies in order. The last one repeats.
    pub async fn replying<const N: usize>(replies: [Reply; N]) -> Self {
        Self::answering(move |count, _| replies[count.min(N - 1)].clone()).await
    }

    /// `answer` is also told how many requests came before.
    pub async fn answering(answer: impl Fn(usize, &Seen) -> Reply + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, answer) = (seen.clone(), Arc::new(answer));
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let seen = Seen { method, path: uri.to_string(), headers, body: json_or_text(&body) };
            let mut log = log.lock().unwrap();
            let Reply(status, headers, body) = answer(log.len(), &seen);
            log.push(seen);
            std::future::ready((status, headers, body))
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, seen }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }

    /// The JSON-RPC methods called so far.
    pub fn methods(&self) -> Vec<String> {
        self.seen().iter().filter_map(|seen| seen.body["method"].as_str().map(Into::into)).collect()
    }
}
