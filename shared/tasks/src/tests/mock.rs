//! A loopback server that answers as it is told, and records what it was sent.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::task::yield_now;

use convoke_calls::json::{as_text, json_or_text};

#[derive(Clone)]
pub struct Reply(StatusCode, HeaderMap, Vec<u8>, Then);

/// What follows a reply's body.
#[derive(Clone)]
pub enum Then {
    End,
    /// The connection breaks.
    Cut,
    Silence,
    Endlessly(&'static str),
    /// These events come once the mock is released.
    Released(Vec<Value>),
}

fn events(results: &[Value]) -> String {
    let event = |result| json!({"jsonrpc": "2.0", "id": 1, "result": result});
    results.iter().map(|result| format!(": ping\r\n\r\ndata: {}\r\n\r\n", event(result))).collect()
}

fn body(first: Vec<u8>, then: Then, release: Arc<Notify>) -> Body {
    let rest: BoxStream<io::Result<String>> = match then {
        Then::End => return first.into(),
        // The pause lets the server write what came before.
        Then::Cut => stream::once(yield_now()).map(|()| Err(io::Error::other("cut"))).boxed(),
        Then::Silence => stream::pending().boxed(),
        Then::Endlessly(text) => stream::repeat_with(|| Ok(text.to_owned())).boxed(),
        Then::Released(results) => {
            stream::once(release.notified_owned()).map(move |()| Ok(events(&results))).boxed()
        }
    };
    Body::from_stream(
        stream::iter([Ok(first)]).chain(rest.map(|text| text.map(String::into_bytes))),
    )
}

impl Reply {
    pub fn new(status: u16, body: Value) -> Self {
        Self::bytes(status, "application/json", as_text(&body).as_bytes())
    }

    pub fn bytes(status: u16, media_type: &str, body: &[u8]) -> Self {
        Self(StatusCode::from_u16(status).unwrap(), HeaderMap::new(), body.to_vec(), Then::End)
            .header("content-type", media_type)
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

    pub fn stream(results: &[Value]) -> Self {
        Self::ok(events(results).into()).header("content-type", "text/event-stream; charset=utf-8")
    }

    pub fn then(self, then: Then) -> Self {
        Self(self.0, self.1, self.2, then)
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

    pub fn origin(&self) -> String {
        format!("http://{}", self.header("host").unwrap())
    }

    fn is_for_card(&self) -> bool {
        self.path.contains("/.well-known/")
    }
}

pub struct Mock {
    pub url: String,
    pub release: Arc<Notify>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Mock {
    /// Gives the replies in order. The last one repeats.
    pub async fn replying<const N: usize>(replies: [Reply; N]) -> Self {
        Self::answering(move |count, _| replies[count.min(N - 1)].clone()).await
    }

    /// An agent with no card, which gives the replies in order to its calls.
    pub async fn agent<const N: usize>(replies: [Reply; N]) -> Self {
        Self::with_card(Value::Null, replies).await
    }

    /// In the card, `SELF` stands for the mock's own URL.
    pub async fn with_card<const N: usize>(card: Value, replies: [Reply; N]) -> Self {
        let calls = AtomicUsize::new(0);
        Self::answering(move |_, seen| match seen.is_for_card() {
            true if card.is_null() => Reply::new(404, json!("")),
            true => Reply::ok(card.to_string().replace("SELF", &seen.origin()).into()),
            false => replies[calls.fetch_add(1, Ordering::Relaxed).min(N - 1)].clone(),
        })
        .await
    }

    /// `answer` is also told how many requests came before.
    pub async fn answering(answer: impl Fn(usize, &Seen) -> Reply + Send + Sync + 'static) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let release = Arc::new(Notify::new());
        let (log, answer, released) = (seen.clone(), Arc::new(answer), release.clone());
        let handler = move |method: Method, uri: Uri, headers: HeaderMap, text: String| {
            let seen = Seen { method, path: uri.to_string(), headers, body: json_or_text(&text) };
            let mut log = log.lock().unwrap();
            let Reply(status, headers, first, then) = answer(log.len(), &seen);
            log.push(seen);
            std::future::ready((status, headers, body(first, then, released.clone())))
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { url, release, seen }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// The requests that were not for a card.
    pub fn calls(&self) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| !seen.is_for_card()).collect()
    }

    /// As in "GET /health".
    pub fn lines(&self) -> Vec<String> {
        self.seen().iter().map(|seen| format!("{} {}", seen.method, seen.path)).collect()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }

    /// The JSON-RPC methods called so far.
    pub fn methods(&self) -> Vec<String> {
        self.seen().iter().filter_map(|seen| seen.body["method"].as_str().map(Into::into)).collect()
    }
}
