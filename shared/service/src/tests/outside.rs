//! Stand-ins for other people's services. Each answers `{n}` with `{n: n + 1}`.
//! A test tells them what to do through further inputs of the task, which they read from its log.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use convoke_calls::agent::Action;
use convoke_calls::model::{Completion, ModelCall, Role, ToolCall};
use convoke_calls::{Call, Executor, Reply, Request, Spent, Tokens};
use convoke_expr::Fault;
use convoke_runtime::ports::Evaluator;
use convoke_runtime::{Failure, Follow, Millis, Outcome, Signal, TaskId};
use serde_json::{Value, json};

use super::jobs::Job;
use super::memory::Memory;
use super::state::State;

/// The input `fails` is how many attempts fail before one succeeds.
pub fn result(input: &Value, attempt: u64) -> Option<Value> {
    let succeeds = attempt >= input["fails"].as_u64().unwrap_or(0);
    succeeds.then(|| json!({ "n": input["n"].as_u64().unwrap_or(0) + 1 }))
}

fn planned(result: Option<Value>) -> Outcome {
    result.map_or_else(
        || Failure::retryable("it failed as planned").confirmed().into(),
        Outcome::Completed,
    )
}

/// A model reads what it is sent, and keeps to its output limit.
fn tokens(call: &ModelCall) -> Tokens {
    let read = call.prompt.messages().iter().map(|it| it.text().len() as u64).sum::<u64>();
    Tokens { input: read / 4, output: call.prompt.tuning.limit().min(1000), ..Tokens::default() }
}

/// A flow's model first makes the calls that its system prompt lists, and then answers.
fn turn(call: &ModelCall) -> Completion {
    let listed = match call.prompt.messages() {
        [system, _] if system.role == Role::System => system.text().parse().unwrap(),
        _ => json!([]),
    };
    let read = |it: &Value| ToolCall {
        id: it["id"].as_str().unwrap_or_default().to_owned(),
        name: it["name"].as_str().unwrap().to_owned(),
        arguments: it["arguments"].clone(),
    };
    let calls = listed.as_array().unwrap().iter().map(read).collect();
    Completion { text: "Done.".into(), calls, usage: Some(tokens(call)), ..Completion::default() }
}

/// The goal of an agent whose model has a small context, and goes on talking until it is summarized.
pub const AT_LENGTH: &str = "Go at length.";

/// The URL of a tool that has `on_doubt: fail`.
pub const ONLY_ONCE: &str = "http://once.test";

fn long_turn(call: &ModelCall, task: TaskId) -> Reply {
    let texts = Vec::from_iter(call.prompt.messages().iter().map(|message| message.text()));
    let says = |text: &str, calls| {
        call.reply(
            Completion {
                text: text.into(),
                calls,
                usage: Some(tokens(call)),
                ..Completion::default()
            },
            task,
        )
    };
    if texts.concat().len() > 7000 {
        Reply::unanswered(call.too_long("prompt is too long"))
    } else if texts[0].starts_with("<conversation>") {
        says("My notes.", vec![])
    } else if texts.iter().any(|text| text.ends_with("My notes.")) {
        says("Done.", vec![])
    } else {
        let mut calls = turn(call).calls;
        calls.push(ToolCall { id: String::new(), name: "none".into(), arguments: json!({}) });
        says(&"word ".repeat(500), calls)
    }
}

/// What an AGENT task's request does, if it is one.
pub fn action(request: &Request) -> Option<&Action> {
    if let Call::Agent(call) = &request.call { Some(&call.action) } else { None }
}

/// Such a request takes no claim, and has a short time limit.
pub fn is_safe_to_repeat(request: &Request) -> bool {
    matches!(request.call, Call::Webhook(_))
        || matches!(action(request), Some(Action::Poll { .. } | Action::Cancel { .. }))
}

/// An A2A agent's task. It has the id of the message that began it.
struct Remote {
    ends: Millis,
    outcome: Outcome,
}

#[derive(Default)]
pub struct Outside {
    /// By idempotency key, the attempts that made a call, each as often as it did.
    pub calls: BTreeMap<String, Vec<TaskId>>,
    pub cancels: u64,
    pub model_calls: u64,
    remotes: BTreeMap<String, Remote>,
}

impl State {
    fn serve(&mut self, request: &Request) -> Reply {
        if let Call::Webhook(_) = request.call {
            return Reply::answered(Outcome::Completed(json!({ "body": { "decision": "allow" } })));
        }
        if !is_safe_to_repeat(request) {
            let made = self.outside.calls.entry(request.idempotency_key.clone()).or_default();
            made.push(request.task);
        }
        let task = self.audit.task(request.task).cloned();
        let input = task.as_ref().map(|task| task.spec.input.clone()).unwrap_or_default();
        let planned = planned(result(&input, self.audit.attempt(request.task)));
        match &request.call {
            Call::Model(call) if task.is_some_and(|task| task.has_fallbacks()) => {
                self.outside.model_calls += 1;
                match call.prompt.mentions(&AT_LENGTH.to_lowercase()) {
                    true => long_turn(call, request.task),
                    false => call.reply(turn(call), request.task),
                }
            }
            Call::Model(call) => {
                let asked = call.prompt.messages()[0].text();
                let outcome = match input["echoes"].as_str() {
                    Some("value") => Outcome::Completed(json!({ "echo": asked })),
                    Some(_) => Outcome::Completed(json!({ asked: 1 })),
                    None => planned,
                };
                Reply { outcome, spent: Spent::Known(tokens(call)) }
            }
            Call::Agent(call) => {
                Reply::answered(self.serve_agent(request, &call.action, &input, planned))
            }
            _ => Reply::answered(planned),
        }
    }

    fn serve_agent(
        &mut self,
        request: &Request,
        action: &Action,
        input: &Value,
        outcome: Outcome,
    ) -> Outcome {
        let (now, takes) = (self.now(), self.think());
        match action {
            Action::Send { message, .. } => {
                let ends = if input["endless"] == true { Millis::MAX } else { now + 1 + takes };
                let remote = Remote { ends, outcome };
                self.outside.remotes.entry(message.id.clone()).or_insert(remote);
                match self.look_at(&message.id) {
                    Outcome::Working { remote, output, .. } if input["pushes"] == true => {
                        let TaskId { run, task } = request.task;
                        self.enqueue(1 + takes, Job::Signals(run, vec![Signal::Hint { task }]));
                        Outcome::Working { remote, output, follow: Follow::Push }
                    }
                    other => other,
                }
            }
            Action::Poll { remote } => self.look_at(remote),
            Action::Cancel { remote } => {
                self.outside.cancels += 1;
                // The input `deaf` is how many cancels meet a transient fault.
                if Some(self.outside.cancels) <= input["deaf"].as_u64() {
                    return Failure::retryable("503").into();
                }
                let task = self.outside.remotes.get_mut(remote).unwrap();
                if task.ends > now {
                    let outcome = Failure::retryable("it was cancelled").confirmed().into();
                    *task = Remote { ends: now, outcome };
                }
                self.look_at(remote)
            }
        }
    }

    fn look_at(&self, id: &str) -> Outcome {
        match &self.outside.remotes[id] {
            task if task.ends <= self.now() => task.outcome.clone(),
            _ => Outcome::Working { remote: id.into(), output: json!({}), follow: Follow::Poll },
        }
    }
}

#[async_trait]
impl Executor for Memory {
    async fn call(&self, request: &Request) -> Reply {
        self.travel().await;
        let _in_flight = self.call_began(request);
        let (reply, takes) = {
            let state = &mut *self.state();
            state.audit.called(request);
            let is_out = state.happens(state.weather.outages);
            let served = (!is_out || state.rng.bool()).then(|| state.serve(request));
            if let Some(Reply { spent: Spent::Known(used), .. }) = served
                && matches!(request.call, Call::Model(_))
            {
                state.audit.model_billed(request.task, used.input + used.output);
            }
            let reply = served
                .filter(|_| !is_out)
                .unwrap_or_else(|| Reply::unanswered(Failure::retryable("504").lost()));
            state.note(|| format!("CALL {}: {reply:?}", request.task));
            state.audit.replied(request, &reply.outcome);
            let takes = state.think();
            (reply, if is_safe_to_repeat(request) && !is_out { takes % 1_000 } else { takes })
        };
        if takes > 0 {
            tokio::time::sleep(Duration::from_millis(takes)).await;
        }
        self.travel().await;
        reply
    }

    fn connection_price(&self, request: &Request) -> Option<f64> {
        self.state().audit.task(request.task)?.spec.input["price"].as_f64()
    }
}

#[async_trait]
impl Evaluator for Memory {
    async fn evaluate(&self, job: convoke_expr::Job) -> Result<Value, Fault> {
        self.travel().await;
        if let Some(seconds) = job.input["takes"].as_u64() {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
        }
        super::simulator::known_answer(&job).map_or_else(|| convoke_expr::evaluate(&job), Ok)
    }
}
