//! Calls through the executor: with their secrets, within their time, and within the size of an output.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use convoke_calls::{Call, Executor, Live, Reply, Request, Revealed};
use convoke_engine::{
    CallNo, Draft, Failure, Json, Millis, Namespace, Outcome, Run, TaskId, TaskNo, Trace,
};
use convoke_expr::Scope;
use convoke_plan::Plan;
use serde_json::Value;

use crate::base::Error;
use crate::config::Settings;
use crate::stores::{LiveText, LiveTexts, SecretStore};

const LONGEST_POST: Duration = Duration::from_secs(30);

pub(super) struct OutsideCall {
    pub draft: Draft,
    pub origin: Origin,
    pub streamed: Option<Box<Streamed>>,
}

/// What is particular to a model call of a step with `stream: true`.
pub(super) struct Streamed {
    /// The names of those that the step's tools send.
    secrets: Vec<String>,
    /// `None` if a hook holds its text back.
    live_call: Option<CallNo>,
}

impl Streamed {
    pub fn of(run: &Run, plan: &Plan, task: TaskNo, call: CallNo) -> Option<Box<Self>> {
        let attempt = Some(&run.tasks[task]).filter(|it| it.is_streamed())?;
        let tools = run.agent_of(plan, attempt).into_iter().flat_map(|agent| &agent.tools);
        let sites = tools.flat_map(|tool| tool.node.input.resolve(&Nothing).secrets);
        let secrets = sites.map(|site| site.name().to_owned()).collect();
        Some(Box::new(Self { secrets, live_call: run.live_call(task).filter(|it| *it == call) }))
    }
}

/// An empty scope, in which a template can read secrets and nothing else.
pub(super) struct Nothing;

impl Scope for Nothing {
    fn field(&self, _: &str, _: &str) -> Option<Cow<'_, Value>> {
        None
    }

    fn whole(&self, _: &str) -> Option<Value> {
        None
    }

    fn env(&self, _: &str) -> Option<&str> {
        None
    }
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
    pub text: Option<Box<LiveText>>,
}

#[derive(Clone)]
pub(crate) struct Outside {
    executor: Arc<dyn Executor>,
    secrets: SecretStore,
    texts: Arc<LiveTexts>,
    settings: Arc<Settings>,
}

impl Outside {
    pub fn new(
        executor: Arc<dyn Executor>,
        secrets: SecretStore,
        texts: Arc<LiveTexts>,
        settings: Arc<Settings>,
    ) -> Self {
        Self { executor, secrets, texts, settings }
    }

    pub(super) async fn prepare(&self, call: Box<OutsideCall>) -> Result<Prepared, Error> {
        let OutsideCall { draft, origin, streamed } = *call;
        let mut input = draft.input.clone();
        let mut secrets = match draft.secrets.is_empty() {
            true => Revealed::of(std::iter::empty()),
            false => {
                self.secrets
                    .reveal(&origin.namespace, Json::make_mut(&mut input), &draft.secrets)
                    .await?
            }
        };
        let (mut text, mut live) = (None, None);
        if let Some(Streamed { secrets: names, live_call }) = streamed.map(|it| *it) {
            let named = self.secrets.named(&origin.namespace, &names).await?;
            secrets = secrets.with(&named);
            text = live_call.map(|call| Box::new(self.texts.open(origin.task.run, call)));
            live = text.as_ref().map(|text| Box::new(Live { secrets: named, send: text.writer() }));
        }
        let request =
            draft.finish(&input).map(|call| Request { live, ..self.request(call, origin) });
        Ok(Prepared { request, secrets, text })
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
        Request {
            call,
            task,
            namespace,
            idempotency_key,
            started,
            trace,
            time_left,
            reply_limit,
            live: None,
        }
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
