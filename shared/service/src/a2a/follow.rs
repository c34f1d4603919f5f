//! A task's changes, as the events of a stream.

use std::time::Duration;

use convoke_a2a::{Code, Error, Event, State, Task, Update};
use convoke_engine::{Run, RunId};
use convoke_plan::Plan;
use convoke_runtime::feed::{Detail, Feed, Stage};
use convoke_runtime::views::a2a;

use super::exchange::Exchange;
use super::live_artifact::LiveArtifact;

/// Follows a task until it ends, or asks a question that the stream did not begin with.
pub struct Follower {
    feed: Feed,
    text: LiveArtifact,
    seen: Stage,
    first: Option<Event>,
    is_over: bool,
}

impl Exchange {
    /// The stream that answers a send. It always begins with the task as `working`, even if the
    /// task has already stopped.
    pub async fn stream(
        &self,
        id: RunId,
        may_be_plain: bool,
        history_length: Option<usize>,
    ) -> Result<Follower, Error> {
        let first = |run: &Run, _: &Plan| match a2a::plain_message(run) {
            Some(message) if may_be_plain => Event::Message(message),
            _ => Event::Task(Task {
                status: a2a::working(run),
                artifacts: Vec::new(),
                ..self.task(run, history_length)
            }),
        };
        Ok(self.follower(id, Stage::Working, self.runs.read(id, first).await?))
    }

    pub async fn subscribe(&self, id: &str) -> Result<Follower, Error> {
        let snapshot = |run: &Run, _: &Plan| (run.id, Stage::of(run), self.task(run, None));
        let (id, seen, task) = self.read_own(id, snapshot).await?;
        if seen == Stage::Ended {
            let why = format!("task {id} has ended, so it has no more events: get it instead");
            return Err(Error::new(Code::UNSUPPORTED_OPERATION, why));
        }
        Ok(self.follower(id, seen, Event::Task(task)))
    }

    /// A delegation has no use for the text, which goes straight to its root's caller.
    fn follower(&self, id: RunId, seen: Stage, first: Event) -> Follower {
        let feed = self.feed(id, if self.peer.is_own { Detail::Nothing } else { Detail::Text });
        let is_over = matches!(first, Event::Message(_));
        Follower { feed, text: LiveArtifact::default(), seen, first: Some(first), is_over }
    }
}

impl Follower {
    /// The next events: none if nothing happens for `longest`, and `None` after the last.
    pub async fn next(&mut self, longest: Duration) -> Option<Result<Vec<Event>, Error>> {
        if let Some(first) = self.first.take() {
            return Some(Ok(vec![first]));
        }
        if self.is_over {
            return None;
        }
        let events = self.wait(longest).await;
        self.is_over |= events.is_err() || self.feed.is_cut();
        Some(events)
    }

    async fn wait(&mut self, longest: Duration) -> Result<Vec<Event>, Error> {
        let task_id = self.feed.root().to_string();
        let (changes, now) = self.feed.next(longest).await?;
        let seen = std::mem::replace(&mut self.seen, now.stage);
        let has_moved = now.stage != seen;
        self.is_over = has_moved && now.stage != Stage::Working;
        // A stream always reports `working` after a question, even if that state was too brief to be
        // seen.
        let resumed = (has_moved && seen != Stage::Working).then(|| now.working.clone());
        let stopped = (has_moved && now.status.state != State::Working).then(|| now.status.clone());
        let [resumed, stopped] =
            [resumed, stopped].map(|it| it.map(|it| Update::Status(it.into())));
        let artifacts = now.artifacts.iter().map(|it| Update::Artifact(it.clone().into()));
        let updates =
            resumed.into_iter().chain(self.text.take(changes)).chain(artifacts).chain(stopped);
        let event = |update| Event::Update {
            task_id: task_id.clone(),
            context_id: now.context_id.clone(),
            update,
        };
        Ok(updates.map(event).collect())
    }
}
