//! What a server answers, in the dialect of the request.

use serde_json::{Value, json};

use crate::write::{artifact, kind, object, status};
use crate::{Artifact, Dialect, Message, PushConfig, Status, Task};

/// An item of a stream. The first two also answer a send.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Task(Task),
    Message(Message),
    Update { task_id: String, context_id: String, update: Update },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// A terminal or interrupted one ends its stream.
    Status(Box<Status>),
    /// A whole one.
    Artifact(Box<Artifact>),
    /// More of an artifact is to come. Unless it `appends`, this takes the place of all that came before.
    Chunk { artifact: Box<Artifact>, appends: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    Event(Event),
    Task(Task),
    Tasks(TaskPage),
    PushConfig { task_id: String, config: PushConfig },
    PushConfigs { task_id: String, configs: Vec<PushConfig> },
    Deleted,
    Card(Value),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskPage {
    pub tasks: Vec<Task>,
    pub next_token: Option<String>,
    pub page_size: usize,
    /// On all pages together.
    pub total: u64,
}

impl Event {
    pub(crate) fn to_json(&self, dialect: Dialect) -> Value {
        let (wrapper, bare) = match self {
            Self::Task(task) => ("task", task.to_json(dialect)),
            Self::Message(message) => ("message", message.to_json(dialect)),
            Self::Update { task_id, context_id, update } => {
                let (wrapper, name, content, flag) = match update {
                    Update::Status(it) => {
                        let is_final = dialect.choose(json!(it.state.has_stopped()), Value::Null);
                        let content = ("status", status(it, dialect));
                        ("statusUpdate", "status-update", content, ("final", is_final))
                    }
                    Update::Artifact(it) | Update::Chunk { artifact: it, .. } => {
                        let content = ("artifact", artifact(it, dialect));
                        let is_whole = matches!(update, Update::Artifact(_));
                        (
                            "artifactUpdate",
                            "artifact-update",
                            content,
                            ("lastChunk", json!(is_whole)),
                        )
                    }
                };
                let (task, context) =
                    (("taskId", json!(task_id)), ("contextId", json!(context_id)));
                let appends = matches!(update, Update::Chunk { appends: true, .. });
                let append = ("append", appends.then_some(true).into());
                (wrapper, object([kind(dialect, name), task, context, content, append, flag]))
            }
        };
        match dialect {
            Dialect::V03 => bare,
            Dialect::V1 => object([(wrapper, bare)]),
        }
    }
}

impl Response {
    pub(crate) fn to_json(&self, dialect: Dialect) -> Value {
        match self {
            Self::Event(event) => event.to_json(dialect),
            Self::Task(task) => task.to_json(dialect),
            Self::Tasks(page) => json!({
                "tasks": page.tasks.iter().map(|task| task.to_json(dialect)).collect::<Value>(),
                "nextPageToken": page.next_token.as_deref().unwrap_or_default(),
                "pageSize": page.page_size,
                "totalSize": page.total,
            }),
            Self::PushConfig { task_id, config } => config.to_json_for(task_id, dialect),
            Self::PushConfigs { task_id, configs } => {
                let configs = configs.iter().map(|it| it.to_json_for(task_id, dialect)).collect();
                match dialect {
                    Dialect::V03 => configs,
                    Dialect::V1 => object([("configs", configs), ("nextPageToken", json!(""))]),
                }
            }
            Self::Deleted => dialect.choose(Value::Null, json!({})),
            Self::Card(card) => card.clone(),
        }
    }
}
