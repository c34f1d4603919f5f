//! Calls through the executor: with their secrets, within their time, and within the size of an output.

use std::sync::Arc;
use std::time::Duration;

use convoke_calls::{Call, Executor, Reply, Request, Revealed};
use convoke_engine::{Draft, Failure, Json, Millis, Namespace, Outcome, TaskId, Trace};

use crate::base::Error;
use crate::config::Settings;
use crate::stores::SecretStore;

const LONGEST_POST: Duration = Duration::from_secs(30);

pub(super) struct OutsideCall {
    pub draft: Draft,
    pub origin: Origin,
}

/// Whose call it is. The fields are those of `Request`.
pub(super) struct Origin {
    pub task: TaskId,
    pub namespace: Namespace,
    pub idempotency_key: String,
    pub started: Millis,
    pub trace: Option<Trace>,
    pub time_left: Duration,
}

impl Origin {
    /// For a post to a hook, or a notice.
    pub fn of_post(namespace: &Namespace, task: TaskId, idempotency_key: String) -> Self {
        let namespace = namespace.clone();
        Self { task, namespace, idempotency_key, started: 0, trace: None, time_left: LONGEST_POST }
    }
}

pub(super) struct Prepared {
    /// An error if the task's input makes no call.
    pub request: Result<Request, Failure>,
    pub secrets: Revealed,
}

#[derive(Clone)]
pub(crate) struct Outside {
    executor: Arc<dyn Executor>,
    secrets: SecretStore,
    settings: Arc<Settings>,
}

impl Outside {
    pub fn new(executor: Arc<dyn Executor>, secrets: SecretStore, settings: Arc<Settings>) -> Self {
        Self { executor, secrets, settings }
    }

    pub(super) async fn prepare(&self, call: Box<OutsideCall>) -> Result<Prepared, Error> {
        let OutsideCall { draft, origin } = *call;
        let mut input = draft.input.clone();
        let secrets = match draft.secrets.is_empty() {
            true => Revealed::of(std::iter::empty()),
            false => {
                self.secrets
                    .reveal(&origin.namespace, Json::make_mut(&mut input), &draft.secrets)
                    .await?
            }
        };
        Ok(Prepared {
            request: draft.finish(&input).map(|call| self.request(call, origin)),
            secrets,
        })
    }

    pub(super) async fn make(&self, prepared: &Prepared) -> Reply {
        match &prepared.request {
            Ok(request) => self.make_request(request, &prepared.secrets).await,
            Err(failure) => {
                self.fit_to_store(Reply::not_called(failure.clone()), &prepared.secrets)
            }
        }
    }

    pub(super) async fn make_request(&self, request: &Request, secrets: &Revealed) -> Reply {
        self.fit_to_store(self.send(request).await, secrets)
    }

    fn fit_to_store(&self, mut reply: Reply, secrets: &Revealed) -> Reply {
        secrets.hide_in(&mut reply.outcome);
        Reply { outcome: within_limits(reply.outcome, &self.settings), ..reply }
    }

    /// Makes a call in which there are no secrets of a definition to fill in.
    pub(super) async fn post(&self, call: Call, origin: Origin) -> Outcome {
        self.send(&self.request(call, origin)).await.outcome
    }

    fn request(&self, call: Call, origin: Origin) -> Request {
        let Origin { task, namespace, idempotency_key, started, trace, time_left } = origin;
        let reply_limit = self.settings.limits.payload_bytes;
        Request { call, task, namespace, idempotency_key, started, trace, time_left, reply_limit }
    }

    async fn send(&self, request: &Request) -> Reply {
        let longest = request.time_left;
        tokio::time::timeout(longest, self.executor.call(request)).await.unwrap_or_else(|_| {
            let why = format!("no reply came within {} s", longest.as_secs());
            Reply::unanswered(Failure::retryable(why).lost())
        })
    }
}

/// Enforces the limits on an output. JSON that is nested too deeply could be written to a queue but
/// not read back.
pub(super) fn within_limits(outcome: Outcome, settings: &Settings) -> Outcome {
    let output = match &outcome {
        Outcome::Completed(output) | Outcome::Working { output, .. } => Some(output),
        Outcome::Failed(failure) => failure.output.as_ref(),
        Outcome::Unchanged => None,
    };
    match output.map(|output| settings.limits.check_payload("the task's output", output)) {
        Some(Err(why)) => Failure::terminal(why).into(),
        _ => outcome,
    }
}
