//! A task's changes, as the events of a stream.

use std::time::Duration;

use convoke_a2a::{Code, Error, Event, State, Task, Update};
use convoke_engine::{Run, RunId, RunStatus, TaskNo};
use convoke_plan::Plan;
use convoke_runtime::views::a2a;

use super::exchange::Exchange;

/// Follows a task until it ends, or asks a question that the stream did not begin with.
pub struct Follower {
    exchange: Exchange,
    id: RunId,
    seen: Stage,
    unsent: Vec<Event>,
    is_over: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Working,
    Asking(TaskNo),
    Ended,
}

fn stage(run: &Run) -> Stage {
    match (run.status, run.asking().next()) {
        (status, _) if status.is_final() => Stage::Ended,
        (RunStatus::Running, Some((number, _))) => Stage::Asking(number),
        _ => Stage::Working,
    }
}

impl Exchange {
    /// The stream that answers a send. It always begins with the task as `working`, even if the
    /// task has already stopped.
    pub async fn stream(
        self,
        id: RunId,
        may_be_plain: bool,
        history_length: Option<usize>,
    ) -> Result<Follower, Error> {
        let first = |run: &Run, plan: &Plan| match a2a::plain_message(run) {
            Some(message) if may_be_plain => Event::Message(message),
            _ => Event::Task(Task {
                status: a2a::working(run),
                artifacts: Vec::new(),
                ..self.task(run, plan, history_length)
            }),
        };
        let first = self.runs.read(id, first).await?;
        let is_over = matches!(first, Event::Message(_));
        Ok(Follower { exchange: self, id, seen: Stage::Working, unsent: vec![first], is_over })
    }

    pub async fn subscribe(self, id: &str) -> Result<Follower, Error> {
        let snapshot = |run: &Run, plan: &Plan| (run.id, stage(run), self.task(run, plan, None));
        let (id, seen, task) = self.read_own(id, snapshot).await?;
        if seen == Stage::Ended {
            let why = format!("task {id} has ended, so it has no more events: get it instead");
            return Err(Error::new(Code::UNSUPPORTED_OPERATION, why));
        }
        Ok(Follower { exchange: self, id, seen, unsent: vec![Event::Task(task)], is_over: false })
    }
}

impl Follower {
    /// The next events: none if nothing happens for `longest`, and `None` after the last.
    pub async fn next(&mut self, longest: Duration) -> Option<Result<Vec<Event>, Error>> {
        if !self.unsent.is_empty() {
            return Some(Ok(std::mem::take(&mut self.unsent)));
        }
        if self.is_over {
            return None;
        }
        let events = self.wait(longest).await;
        self.is_over |= events.is_err() || self.exchange.runs.drain().is_over();
        Some(events)
    }

    async fn wait(&mut self, longest: Duration) -> Result<Vec<Event>, Error> {
        let (runs, seen) = (&self.exchange.runs, self.seen);
        runs.wait(self.id, longest, |run| stage(run) != seen).await?;
        let (now, events) =
            runs.read(self.id, |run, plan| (stage(run), events_since(run, plan, seen))).await?;
        (self.seen, self.is_over) = (now, now != seen && now != Stage::Working);
        Ok(events)
    }
}

fn events_since(run: &Run, plan: &Plan, seen: Stage) -> Vec<Event> {
    if stage(run) == seen {
        return Vec::new();
    }
    // A stream always reports `working` after a question, even if that state was too brief to be
    // seen.
    let resumed = (seen != Stage::Working).then(|| a2a::working(run));
    let stopped = Some(a2a::status(run)).filter(|status| status.state != State::Working);
    let artifacts = a2a::artifacts(run, plan).into_iter().map(|it| Update::Artifact(it.into()));
    let [resumed, stopped] = [resumed, stopped].map(|it| it.map(|it| Update::Status(it.into())));
    let event = |update| Event::Update {
        task_id: run.id.to_string(),
        context_id: a2a::context_id(run),
        update,
    };
    resumed.into_iter().chain(artifacts).chain(stopped).map(event).collect()
}
