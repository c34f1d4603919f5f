//! The client's half of JSON-RPC: write a request, read the reply.

use serde_json::{Value, json};

use crate::write::object;
use crate::{Call, Code, Dialect, Error, Reply, read};

impl Call {
    /// The body to post. `tenant` is that of the card's interface.
    pub fn to_request(&self, dialect: Dialect, tenant: Option<&str>) -> Value {
        let tenant = ("tenant", json!(dialect.choose(None, tenant)));
        let (method, params) = match self {
            Self::Send { message, blocking, history_length } => {
                let configuration = object([
                    dialect.choose(
                        ("blocking", json!(blocking)),
                        ("returnImmediately", json!(!blocking)),
                    ),
                    ("historyLength", json!(history_length)),
                ]);
                let message = ("message", message.to_json(dialect));
                let params = object([tenant, message, ("configuration", configuration)]);
                (dialect.choose("message/send", "SendMessage"), params)
            }
            Self::Get { id, history_length } => (
                dialect.choose("tasks/get", "GetTask"),
                object([tenant, ("id", json!(id)), ("historyLength", json!(history_length))]),
            ),
            Self::Cancel { id } => {
                (dialect.choose("tasks/cancel", "CancelTask"), object([tenant, ("id", json!(id))]))
            }
        };
        // Each request has an HTTP exchange to itself, so the id tells nothing apart.
        object([
            ("jsonrpc", json!("2.0")),
            ("id", json!(1)),
            ("method", json!(method)),
            ("params", params),
        ])
    }
}

/// Reads the reply to any call, in either dialect: JSON, or an event stream's first event.
/// Gives `None` for a body that is neither a task, a message nor an error.
pub fn read_reply(body: &str) -> Option<Result<Reply, Error>> {
    let response: Value =
        serde_json::from_str(body).or_else(|_| serde_json::from_str(&first_event(body))).ok()?;
    if let Some(code) = response["error"]["code"].as_i64() {
        let message = response["error"]["message"].as_str().unwrap_or("no message");
        return Some(Err(Error::new(Code(code), message)));
    }
    let result = &response["result"];
    let wrapped = [&result["task"], &result["message"]].into_iter().find(|it| it.is_object());
    let result = wrapped.filter(|_| result["status"].is_null()).unwrap_or(result);
    if result["kind"] == "task" || !result["status"].is_null() {
        read::task(result).map(Reply::Task).map(Ok)
    } else if result["kind"] == "message" || result["parts"].is_array() {
        Some(Ok(Reply::Message(read::agent_message(result))))
    } else {
        None
    }
}

fn first_event(stream: &str) -> String {
    let data: Vec<&str> = (stream.lines())
        .skip_while(|line| !line.starts_with("data:"))
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("data:"))
        .collect();
    data.join("\n")
}
