//! The server's half of JSON-RPC: read a request, write the answer in the caller's dialect.

use serde_json::{Value, json};

use crate::read::{count, field, text};
use crate::write::object;
use crate::{Call, Code, Dialect, Error, Message, Reply, Task};

#[derive(Clone, Copy)]
enum Method {
    Send,
    Get,
    Cancel,
    Stream,
    List,
    Push,
    ExtendedCard,
}

/// Writes the answer to one request. Every answer, errors included, travels as HTTP 200.
#[derive(Clone, Debug, PartialEq)]
pub struct Responder {
    pub dialect: Dialect,
    /// The request's id, or null if it had none that could be read.
    pub id: Value,
}

impl Responder {
    /// Answers a send.
    pub fn sent(&self, reply: &Reply) -> Value {
        let (wrapper, bare) = match reply {
            Reply::Task(task) => ("task", task.to_json(self.dialect)),
            Reply::Message(message) => ("message", message.to_json(self.dialect)),
        };
        match self.dialect {
            Dialect::V03 => self.response("result", bare),
            Dialect::V1 => self.response("result", object([(wrapper, bare)])),
        }
    }

    /// Answers a get or a cancel.
    pub fn task(&self, task: &Task) -> Value {
        self.response("result", task.to_json(self.dialect))
    }

    pub fn error(&self, error: &Error) -> Value {
        self.response("error", error.to_json(self.dialect))
    }

    fn response(&self, key: &str, content: Value) -> Value {
        let mut response = json!({"jsonrpc": "2.0", "id": self.id});
        response[key] = content;
        response
    }
}

/// Reads a request, given the value of its version header. An unknown version is refused;
/// otherwise the method's name decides the dialect.
pub fn decode_request(body: &[u8], version: Option<&str>) -> (Responder, Result<Call, Error>) {
    let version = version.filter(|version| !version.trim().is_empty());
    let declared = version.map_or(Some(Dialect::V03), Dialect::from_version);
    let mut responder = Responder { dialect: declared.unwrap_or(Dialect::V1), id: Value::Null };
    let call = open_envelope(body, &mut responder).and_then(|(name, params)| {
        if let (Some(version), None) = (version, declared) {
            let message = format!("A2A version {version:?} is not supported; use 1.0 or 0.3");
            return Err(Error::new(Code::VERSION_NOT_SUPPORTED, message));
        }
        let (dialect, method) = method(&name).ok_or_else(|| {
            Error::new(Code::METHOD_NOT_FOUND, format!("there is no method {name:?}"))
        })?;
        responder.dialect = dialect;
        call(method, dialect, &params)
    });
    (responder, call)
}

/// Gives the method's name and its parameters, and notes the id as soon as it is known.
fn open_envelope(body: &[u8], responder: &mut Responder) -> Result<(String, Value), Error> {
    let invalid = |message| Error::new(Code::INVALID_REQUEST, message);
    let request: Value = serde_json::from_slice(body)
        .map_err(|error| Error::new(Code::PARSE, format!("the body is not JSON: {error}")))?;
    let Value::Object(mut request) = request else {
        return Err(invalid("the body must be one JSON-RPC request; batches are not supported"));
    };
    let mut take = |key| request.remove(key).unwrap_or_default();
    responder.id = match take("id") {
        id @ (Value::Null | Value::String(_) | Value::Number(_)) => id,
        _ => return Err(invalid("`id` must be a string or a number")),
    };
    if take("jsonrpc") != "2.0" {
        return Err(invalid("`jsonrpc` must be \"2.0\""));
    }
    let name = text(&take("method")).ok_or_else(|| invalid("`method` must name a method"))?;
    Ok((name, take("params")))
}

fn method(name: &str) -> Option<(Dialect, Method)> {
    use Dialect::{V1, V03};
    Some(match name {
        "message/send" | "tasks/send" => (V03, Method::Send),
        "tasks/get" => (V03, Method::Get),
        "tasks/cancel" => (V03, Method::Cancel),
        "message/stream" | "tasks/sendSubscribe" | "tasks/resubscribe" => (V03, Method::Stream),
        "tasks/pushNotificationConfig/set"
        | "tasks/pushNotificationConfig/get"
        | "tasks/pushNotificationConfig/list"
        | "tasks/pushNotificationConfig/delete" => (V03, Method::Push),
        "agent/getAuthenticatedExtendedCard" => (V03, Method::ExtendedCard),
        "SendMessage" => (V1, Method::Send),
        "GetTask" => (V1, Method::Get),
        "CancelTask" => (V1, Method::Cancel),
        "SendStreamingMessage" | "SubscribeToTask" => (V1, Method::Stream),
        "ListTasks" => (V1, Method::List),
        "CreateTaskPushNotificationConfig"
        | "GetTaskPushNotificationConfig"
        | "ListTaskPushNotificationConfigs"
        | "DeleteTaskPushNotificationConfig" => (V1, Method::Push),
        "GetExtendedAgentCard" => (V1, Method::ExtendedCard),
        _ => return None,
    })
}

fn call(method: Method, dialect: Dialect, params: &Value) -> Result<Call, Error> {
    let unsupported = |message| Err(Error::new(Code::UNSUPPORTED_OPERATION, message));
    let id = || text(&params["id"]).ok_or_else(|| bad_params("`params.id` must be a task's id"));
    match method {
        Method::Send => send(dialect, params),
        Method::Get => Ok(Call::Get { id: id()?, history_length: history_length(params)? }),
        Method::Cancel => Ok(Call::Cancel { id: id()? }),
        Method::Stream => unsupported("this agent does not stream; send, then get the task"),
        Method::List => unsupported("this agent does not list its tasks; get one by its id"),
        Method::Push => Err(no_push()),
        Method::ExtendedCard => Err(Error::new(
            dialect.choose(Code::EXTENDED_CARD_NOT_CONFIGURED, Code::UNSUPPORTED_OPERATION),
            "this agent has only its public card",
        )),
    }
}

fn send(dialect: Dialect, params: &Value) -> Result<Call, Error> {
    let message = Message::read(&params["message"])
        .map_err(|fault| bad_params(format!("`params.message`: {fault}")))?;
    if message.id.is_empty() || params["message"]["role"].is_null() {
        return Err(bad_params("`params.message` must have a `messageId` and a `role`"));
    }
    let configuration = &params["configuration"];
    let push = dialect.choose("pushNotificationConfig", "taskPushNotificationConfig");
    if !field(configuration, push).is_null() {
        return Err(no_push());
    }
    let blocking = match dialect {
        Dialect::V03 => configuration["blocking"] != false,
        Dialect::V1 => field(configuration, "returnImmediately") != true,
    };
    Ok(Call::Send { message, blocking, history_length: history_length(configuration)? })
}

fn history_length(holder: &Value) -> Result<Option<usize>, Error> {
    let fault = || bad_params("`historyLength` must be a whole number, 0 or more");
    match field(holder, "historyLength") {
        Value::Null => Ok(None),
        written => count(written).map(Some).ok_or_else(fault),
    }
}

fn bad_params(message: impl Into<String>) -> Error {
    Error::new(Code::INVALID_PARAMS, message)
}

fn no_push() -> Error {
    Error::new(Code::PUSH_NOT_SUPPORTED, "this agent sends no push notifications; get the task")
}
