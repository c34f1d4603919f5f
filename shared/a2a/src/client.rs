//! The client's half of both bindings: write a request, read the reply.

use serde_json::{Value, json};

use crate::read::list;
use crate::write::object;
use crate::{Binding, Call, Code, Dialect, Error, Interface, Reply, read};

/// From here on, a float no longer holds every whole number.
const LARGEST_EXACT: f64 = 9_007_199_254_740_992.0;

/// A call as HTTP.
#[derive(Debug, Default, PartialEq)]
pub struct Encoded {
    /// The path segments to add to the interface's URL, not yet escaped.
    pub segments: Vec<String>,
    pub query: Option<(&'static str, String)>,
    /// What to post. A call without one is a GET.
    pub body: Option<Value>,
}

impl Call {
    pub fn encode(&self, interface: &Interface) -> Encoded {
        let Interface { dialect, tenant, .. } = interface;
        match interface.binding {
            Binding::JsonRpc => self.in_json_rpc(*dialect, tenant.as_deref()),
            Binding::HttpJson => self.in_rest(tenant.as_deref()),
        }
    }

    fn in_json_rpc(&self, dialect: Dialect, tenant: Option<&str>) -> Encoded {
        let method = match self {
            Self::Send { is_streamed: false, .. } => dialect.choose("message/send", "SendMessage"),
            Self::Send { .. } => dialect.choose("message/stream", "SendStreamingMessage"),
            Self::Get { .. } => dialect.choose("tasks/get", "GetTask"),
            Self::Cancel { .. } => dialect.choose("tasks/cancel", "CancelTask"),
            Self::Subscribe { .. } => dialect.choose("tasks/resubscribe", "SubscribeToTask"),
        };
        let mut params = self.params(dialect);
        if let (Dialect::V1, Some(tenant)) = (dialect, tenant) {
            params["tenant"] = tenant.into();
        }
        // Each request has an HTTP exchange to itself, so a fixed id is enough.
        let mut body = json!({"jsonrpc": "2.0", "id": 1, "method": method});
        body["params"] = params;
        Encoded { body: Some(body), ..Encoded::default() }
    }

    fn in_rest(&self, tenant: Option<&str>) -> Encoded {
        let under = |path: &[&str]| tenant.iter().chain(path).map(|&it| it.to_owned()).collect();
        let body = Some(self.params(Dialect::V1));
        let post = |path: &[&str]| Encoded { segments: under(path), query: None, body };
        match self {
            Self::Send { is_streamed: false, .. } => post(&["message:send"]),
            Self::Send { .. } => post(&["message:stream"]),
            Self::Cancel { id } => post(&["tasks", &format!("{id}:cancel")]),
            Self::Subscribe { id } => post(&["tasks", &format!("{id}:subscribe")]),
            Self::Get { id, history_length } => Encoded {
                segments: under(&["tasks", id]),
                query: history_length.map(|length| ("historyLength", length.to_string())),
                body: None,
            },
        }
    }

    fn params(&self, dialect: Dialect) -> Value {
        match self {
            Self::Send { message, history_length, push, .. } => {
                let configuration = object([
                    dialect.choose(("blocking", json!(false)), ("returnImmediately", json!(true))),
                    ("historyLength", json!(history_length)),
                    (
                        dialect.choose("pushNotificationConfig", "taskPushNotificationConfig"),
                        push.as_ref().map(|push| push.to_json(dialect)).into(),
                    ),
                ]);
                object([("message", message.to_json(dialect)), ("configuration", configuration)])
            }
            Self::Get { id, history_length } => {
                object([("id", json!(id)), ("historyLength", json!(history_length))])
            }
            Self::Cancel { id } | Self::Subscribe { id } => json!({"id": id}),
        }
    }
}

/// Reads the reply to any call, in any dialect and binding: JSON, or an event stream's first event.
/// Gives `None` for a body that is neither a task, a message nor an error.
pub fn read_reply(body: &str) -> Option<Result<Reply, Error>> {
    match read_result(body).or_else(|| read_result(&first_event(body)))? {
        Ok(result) => reply(&result).map(Ok),
        Err(error) => Some(Err(error)),
    }
}

/// Takes off JSON-RPC's envelope, if there is one.
pub(crate) fn read_result(text: &str) -> Option<Result<Value, Error>> {
    let mut response: Value = serde_json::from_str(text).ok()?;
    if let Some(error) = error(&response["error"]) {
        return Some(Err(error));
    }
    let mut result = response.get_mut("result").map(Value::take).unwrap_or(response);
    // 0.3, which has `kind`, keeps numbers as they were written.
    if result["kind"].is_null() {
        restore_whole_numbers(&mut result);
    }
    Some(Ok(result))
}

pub(crate) fn reply(result: &Value) -> Option<Reply> {
    let wrapped = [&result["task"], &result["message"]].into_iter().find(|it| it.is_object());
    let result = wrapped.filter(|_| result["status"].is_null()).unwrap_or(result);
    if result["kind"] == "task" || result["status"].is_object() {
        read::task(result).map(Reply::Task)
    } else if result["kind"] == "message" || result["parts"].is_array() {
        Some(Reply::Message(read::agent_message(result)))
    } else {
        None
    }
}

/// Over HTTP+JSON the code is the HTTP status, and the details name the error.
fn error(written: &Value) -> Option<Error> {
    let named = |detail: &Value| {
        let reason = detail["reason"].as_str()?;
        let mut codes =
            (-32009..=-32001).map(Code).chain([Code::INVALID_PARAMS, Code::INVALID_REQUEST]);
        codes.find(|code| code.reason() == Some(reason))
    };
    let code = written["code"].as_i64()?;
    let code = list(&written["details"]).iter().find_map(named).unwrap_or(Code(code));
    Some(Error::new(code, written["message"].as_str().unwrap_or("no message")))
}

/// Protobuf keeps every number of a data part as a float, so 2 arrives as `2.0`.
fn restore_whole_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(restore_whole_numbers),
        Value::Number(number) if number.is_f64() => {
            let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() <= LARGEST_EXACT;
            if let Some(whole) = number.as_f64().filter(is_whole) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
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
