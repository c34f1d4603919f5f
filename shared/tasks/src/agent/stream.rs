//! An agent's event stream, and the streams that stay open from one call of a task to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use convoke_a2a::{Added, Assembly, Reply, Role, State, Task};
use convoke_calls::{Failure, TaskId};
use futures_util::stream::{BoxStream, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use url::Url;

use super::refusal::Refusal;
use super::remote::Received;
use crate::net::{Opened, origin};

/// How long a stream is kept between calls. The next poll is due at once, so if it has not come by
/// then, the task has ended.
const LONGEST_HELD: Duration = Duration::from_secs(10);

pub(super) struct Stream {
    events: BoxStream<'static, Result<String, Failure>>,
    assembly: Assembly,
    last: Added,
    /// It began with the task, so no event was missed.
    pub is_from_start: bool,
    /// It answers a follow-up, so a snapshot may still show the question that was answered.
    pub is_follow_up: bool,
}

#[derive(PartialEq)]
pub(super) enum Ending {
    /// The task has ended, or waits for its caller.
    Stopped,
    /// The stream ended or failed before that.
    Cut,
    StillOpen,
}

impl Stream {
    /// Reads until an event names the task, or is the whole answer.
    pub async fn begin(opened: Opened, url: Url) -> Result<Received, Refusal> {
        let (mut events, mut assembly) = (opened.events(), Assembly::default());
        while let Some(data) = events.next().await {
            match assembly.add(&data?).map_err(|error| Refusal::of_error(&url, &error))? {
                Added::Message(message) => return Ok(Received::Whole(Reply::Message(*message))),
                last if assembly.task().is_some() => {
                    let (is_from_start, is_follow_up) = (false, false);
                    let stream = Self { events, assembly, last, is_from_start, is_follow_up };
                    return Ok(Received::Stream(stream));
                }
                _ => {}
            }
        }
        let reason = format!("the stream from {} ended before it named a task", origin(&url));
        Err(Failure::retryable(reason).lost().into())
    }

    pub fn task(&self) -> Task {
        self.assembly.task().cloned().unwrap_or_default()
    }

    /// The stopped task, unless the agent has to be asked for what the events left out.
    pub fn answer(&self) -> Option<Task> {
        let task = self.assembly.task().filter(|_| self.is_from_start)?;
        let has_spoken = task.history.last().is_some_and(|message| message.role == Role::Agent);
        let is_empty = task.artifacts.is_empty() && task.status.message.is_none() && !has_spoken;
        (task.status.state != State::Completed || !is_empty).then(|| task.clone())
    }

    pub async fn listen(&mut self, until: Instant) -> Ending {
        while !self.has_stopped() {
            // A timeout alone would never fire on a stream that always has an event ready.
            if Instant::now() >= until {
                return Ending::StillOpen;
            }
            match tokio::time::timeout_at(until, self.events.next()).await {
                Ok(Some(Ok(data))) => match self.assembly.add(&data) {
                    Ok(added) => self.last = added,
                    Err(_) => return Ending::Cut,
                },
                Ok(_) => return Ending::Cut,
                Err(_) => return Ending::StillOpen,
            }
        }
        Ending::Stopped
    }

    fn has_stopped(&self) -> bool {
        let state = self.assembly.task().map(|task| task.status.state).unwrap_or_default();
        let is_fresh = !self.is_follow_up || self.last == Added::Status;
        state.is_terminal() || state.is_interrupted() && is_fresh
    }
}

type Held = HashMap<TaskId, (Stream, Instant)>;

/// Keeps streams open between calls. A call must end for the remote task's id to be recorded, and
/// this lets the next call go on listening.
#[derive(Clone)]
pub(super) struct OpenStreams(Option<Arc<Mutex<Held>>>);

impl OpenStreams {
    /// In a process that is frozen between calls it keeps nothing, since an unread stream would
    /// hold its agent up.
    pub fn new(is_long_lived: bool) -> Self {
        Self(is_long_lived.then(Arc::default))
    }

    pub fn put(&self, task: TaskId, stream: Stream) {
        let until = Instant::now() + LONGEST_HELD;
        let Some(mut held) = self.held() else { return };
        held.insert(task, (stream, until));
        let streams = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep_until(until).await;
            if let Some(mut held) = streams.held()
                && held.get(&task).is_some_and(|(_, due)| *due <= until)
            {
                held.remove(&task);
            }
        });
    }

    pub fn take(&self, task: TaskId) -> Option<Stream> {
        self.held()?.remove(&task).map(|(stream, _)| stream)
    }

    fn held(&self) -> Option<MutexGuard<'_, Held>> {
        Some(self.0.as_ref()?.lock())
    }
}
