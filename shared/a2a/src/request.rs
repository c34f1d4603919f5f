//! What a server can be asked, read from the parameters of either binding.

use serde_json::Value;

use crate::read::{count, field, state, text};
use crate::time::read_timestamp;
use crate::{Code, Dialect, Error, Message, PushConfig, State};

const USUAL_PAGE: usize = 50;
const LARGEST_PAGE: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
    SetPush,
    GetPush,
    ListPush,
    DeletePush,
    ExtendedCard,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Send(Sending),
    Stream(Sending),
    Get { task: String, history_length: Option<usize> },
    List(Listing),
    Cancel { task: String },
    Subscribe { task: String },
    SetPush { task: String, config: PushConfig },
    GetPush { task: String, id: Option<String> },
    ListPush { task: String },
    DeletePush { task: String, id: String },
    ExtendedCard,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sending {
    pub message: Message,
    /// Answer only once the task is terminal or interrupted.
    pub blocking: bool,
    pub history_length: Option<usize>,
    pub push: Option<PushConfig>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub context_id: Option<String>,
    pub state: Option<State>,
    /// The earliest status timestamp, in milliseconds since the Unix epoch.
    pub since: Option<u64>,
    pub page_size: usize,
    pub page_token: Option<String>,
    pub history_length: Option<usize>,
    pub with_artifacts: bool,
}

impl Request {
    pub fn read(operation: Operation, dialect: Dialect, params: &Value) -> Result<Self, Error> {
        read(operation, dialect, params).map_err(|why| Error::new(Code::INVALID_PARAMS, why))
    }

    /// The task that the request is about, if there is one yet.
    pub fn task(&self) -> Option<&str> {
        match self {
            Self::Send(sending) | Self::Stream(sending) => sending.message.task_id.as_deref(),
            Self::Get { task, .. }
            | Self::Cancel { task }
            | Self::Subscribe { task }
            | Self::SetPush { task, .. }
            | Self::GetPush { task, .. }
            | Self::ListPush { task }
            | Self::DeletePush { task, .. } => Some(task),
            Self::List(_) | Self::ExtendedCard => None,
        }
    }
}

fn read(operation: Operation, dialect: Dialect, params: &Value) -> Result<Request, String> {
    let id = |key, of| text(field(params, key)).ok_or(format!("`{key}` must be the id of {of}"));
    let task = |key| id(key, "a task");
    let (push_task, push_id) = dialect.choose(("id", "pushNotificationConfigId"), ("taskId", "id"));
    Ok(match operation {
        Operation::Send => Request::Send(sending(dialect, params)?),
        Operation::Stream => Request::Stream(sending(dialect, params)?),
        Operation::Get => {
            Request::Get { task: task("id")?, history_length: history_length(params)? }
        }
        Operation::List => Request::List(listing(params)?),
        Operation::Cancel => Request::Cancel { task: task("id")? },
        Operation::Subscribe => Request::Subscribe { task: task("id")? },
        Operation::SetPush => {
            let written = dialect.choose(field(params, "pushNotificationConfig"), params);
            Request::SetPush { task: task("taskId")?, config: PushConfig::read(written, dialect)? }
        }
        Operation::GetPush => {
            Request::GetPush { task: task(push_task)?, id: text(field(params, push_id)) }
        }
        Operation::ListPush => Request::ListPush { task: task(push_task)? },
        Operation::DeletePush => {
            Request::DeletePush { task: task(push_task)?, id: id(push_id, "a push configuration")? }
        }
        Operation::ExtendedCard => Request::ExtendedCard,
    })
}

fn sending(dialect: Dialect, params: &Value) -> Result<Sending, String> {
    let message = Message::read(&params["message"]).map_err(|why| format!("`message`: {why}"))?;
    if message.id.is_empty() || params["message"]["role"].is_null() {
        return Err("`message` must have a `messageId` and a `role`".to_owned());
    }
    let configuration = &params["configuration"];
    let push = dialect.choose("pushNotificationConfig", "taskPushNotificationConfig");
    Ok(Sending {
        message,
        blocking: match dialect {
            Dialect::V03 => flag(configuration, "blocking")?.unwrap_or(true),
            Dialect::V1 => !flag(configuration, "returnImmediately")?.unwrap_or(false),
        },
        history_length: history_length(configuration)?,
        push: given(configuration, push).map(|it| PushConfig::read(it, dialect)).transpose()?,
    })
}

fn listing(params: &Value) -> Result<Listing, String> {
    let size = |written: &Value| count(written).filter(|size| (1..=LARGEST_PAGE).contains(size));
    let known_state = |written: &Value| match state(written) {
        State::Unknown if written != "TASK_STATE_UNSPECIFIED" && count(written) != Some(0) => None,
        state => Some(state),
    };
    let time = |written: &Value| read_timestamp(written.as_str()?);
    let state = optional(params, "status", known_state, "a state, such as TASK_STATE_WORKING")?;
    let page_size = optional(params, "pageSize", size, &format!("from 1 to {LARGEST_PAGE}"))?;
    Ok(Listing {
        context_id: text(field(params, "contextId")),
        state: state.filter(|&state| state != State::Unknown),
        since: optional(params, "statusTimestampAfter", time, "like 2030-01-31T12:00:00Z")?,
        page_size: page_size.unwrap_or(USUAL_PAGE),
        page_token: text(field(params, "pageToken")),
        history_length: history_length(params)?,
        with_artifacts: flag(params, "includeArtifacts")?.unwrap_or(false),
    })
}

fn history_length(holder: &Value) -> Result<Option<usize>, String> {
    optional(holder, "historyLength", count, "a whole number, 0 or more")
}

/// In a URL it is text.
fn flag(holder: &Value, key: &str) -> Result<Option<bool>, String> {
    let read = |it: &Value| it.as_bool().or_else(|| it.as_str()?.to_lowercase().parse().ok());
    optional(holder, key, read, "true or false")
}

fn optional<T>(
    holder: &Value,
    key: &str,
    read: impl Fn(&Value) -> Option<T>,
    expected: &str,
) -> Result<Option<T>, String> {
    let read = |written| read(written).ok_or_else(|| format!("`{key}` must be {expected}"));
    given(holder, key).map(read).transpose()
}

fn given<'a>(holder: &'a Value, key: &str) -> Option<&'a Value> {
    Some(field(holder, key)).filter(|written| !written.is_null())
}
