//! A task, put together from the events of a stream.

use serde_json::Value;

use crate::client::{read_result, reply};
use crate::read::{self, field, text};
use crate::{Error, Message, Reply, Task};

#[derive(Debug, Default)]
pub struct Assembly(Option<Task>);

/// What one event was.
#[derive(Debug, PartialEq)]
pub enum Added {
    /// The whole answer: there will be no task.
    Message(Box<Message>),
    Snapshot,
    Status,
    /// An artifact, a remark, or something that cannot be read.
    Other,
}

impl Assembly {
    /// `None` until an event has named the task.
    pub fn task(&self) -> Option<&Task> {
        self.0.as_ref()
    }

    /// Takes the `data` of one event, in any dialect and binding.
    pub fn add(&mut self, data: &str) -> Result<Added, Error> {
        let Some(result) = read_result(data).transpose()? else { return Ok(Added::Other) };
        let update = ["statusUpdate", "artifactUpdate"].map(|wrapper| field(&result, wrapper));
        let update = update.into_iter().find(|it| it.is_object()).unwrap_or(&result);
        if let Some(added) = self.update(update) {
            return Ok(added);
        }
        Ok(match (reply(&result), &mut self.0) {
            (Some(Reply::Message(message)), None) => Added::Message(message.into()),
            (Some(Reply::Message(message)), Some(task)) => {
                task.history.push(message);
                Added::Other
            }
            (Some(Reply::Task(mut snapshot)), earlier) => {
                // Some agents close with a task that has only its status.
                if let Some(earlier) = earlier.take().filter(|_| snapshot.artifacts.is_empty()) {
                    snapshot.artifacts = earlier.artifacts;
                }
                *earlier = Some(snapshot);
                Added::Snapshot
            }
            (None, _) => Added::Other,
        })
    }

    /// `None` unless this is an update. One may come with no task before it.
    fn update(&mut self, update: &Value) -> Option<Added> {
        let (status, artifact) = (&update["status"], &update["artifact"]);
        let id =
            text(field(update, "taskId")).filter(|_| status.is_object() || artifact.is_object())?;
        let task = self.0.get_or_insert_with(|| Task { id, ..Task::default() });
        task.context_id = task.context_id.take().or_else(|| text(field(update, "contextId")));
        if status.is_object() {
            let earlier = std::mem::replace(&mut task.status, read::status(status));
            task.history.extend(earlier.message);
            merge(&mut task.metadata, read::metadata(update));
            return Some(Added::Status);
        }
        let chunk = read::artifact(artifact);
        match task.artifacts.iter_mut().rfind(|known| known.id == chunk.id) {
            Some(known) if update["append"] == true => {
                known.parts.extend(chunk.parts);
                merge(&mut known.metadata, chunk.metadata);
            }
            Some(known) => *known = chunk,
            None => task.artifacts.push(chunk),
        }
        Some(Added::Other)
    }
}

/// Merges as the official server does for the task that it stores, so that a stream and a poll
/// agree.
fn merge(metadata: &mut Option<Value>, more: Option<Value>) {
    match (metadata, more) {
        (Some(Value::Object(known)), Some(Value::Object(more))) => known.extend(more),
        (metadata, more) => *metadata = more.or(metadata.take()),
    }
}
