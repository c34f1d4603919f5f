//! Stand-ins for other people's services. Each answers `{n}` with `{n: n + 1}`.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use convoke_expr::Fault;
use convoke_runtime::ports::{Action, Evaluator, Executor, Request};
use convoke_runtime::{CallKind, Failure, Follow, Millis, Outcome, Signal, TaskId};
use serde_json::{Value, json};

use super::jobs::Job;
use super::memory::Memory;
use super::state::State;

/// The input `fails` is how many attempts fail before one succeeds.
pub fn result(input: &Value, attempt: u64) -> Option<Value> {
    let succeeds = attempt >= input["fails"].as_u64().unwrap_or(0);
    succeeds.then(|| json!({ "n": input["n"].as_u64().unwrap_or(0) + 1, "echo": input["echo"] }))
}

fn planned(result: Option<Value>) -> Outcome {
    result.map_or_else(
        || Failure::retryable("it failed as planned").confirmed().into(),
        Outcome::Completed,
    )
}

/// The model first makes the calls that its system prompt lists, and then answers.
fn turn(request: &Value) -> Value {
    let is_first = request["messages"][1].is_null();
    let listed = request["system"].as_str().filter(|_| is_first).unwrap_or("[]");
    let usage = json!({ "input_tokens": 1000, "output_tokens": 100 });
    json!({ "content": "Done.", "tool_calls": listed.parse::<Value>().unwrap(), "usage": usage })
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
    fn serve(&mut self, request: &Request) -> Outcome {
        let (input, attempt) = (&request.input, self.audit.attempt(request.task));
        if request.kind == CallKind::Webhook {
            return Outcome::Completed(json!({ "body": { "decision": "allow" } }));
        }
        if let Action::Perform | Action::Send { .. } = request.action {
            let made = self.outside.calls.entry(request.idempotency_key.clone()).or_default();
            made.push(request.task);
        }
        let (now, takes) = (self.now(), self.think());
        match &request.action {
            Action::Perform if request.kind == CallKind::Model => {
                self.outside.model_calls += 1;
                Outcome::Completed(turn(input))
            }
            Action::Perform if input["as_key"] == true => {
                Outcome::Completed(json!({ input["echo"].as_str().unwrap(): 1 }))
            }
            Action::Perform => planned(result(input, attempt)),
            Action::Send { message_id } => {
                let ends = if input["endless"] == true { Millis::MAX } else { now + 1 + takes };
                let remote = Remote { ends, outcome: planned(result(input, attempt)) };
                self.outside.remotes.entry(message_id.clone()).or_insert(remote);
                match self.look_at(message_id) {
                    Outcome::Working { remote, output, .. } if input["pushes"] == true => {
                        let TaskId { run, task } = request.task;
                        self.enqueue(1 + takes, Job::Signals(run, vec![Signal::Prompt { task }]));
                        Outcome::Working { remote, output, follow: Follow::Push }
                    }
                    other => other,
                }
            }
            Action::Poll { remote } => self.look_at(remote),
            Action::Cancel { remote } => {
                self.outside.cancels += 1;
                // The input `deaf` is how many cancels meet a passing fault.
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
    async fn call(&self, request: Request) -> Outcome {
        self.travel().await;
        let (outcome, takes) = {
            let state = &mut *self.state();
            state.audit.called(&request);
            let is_out = state.happens(state.weather.outages);
            let served = (!is_out || state.rng.bool()).then(|| state.serve(&request));
            let outcome =
                served.filter(|_| !is_out).unwrap_or_else(|| Failure::retryable("503").into());
            state.note(|| format!("CALL {} {:?}: {outcome:?}", request.task, request.action));
            state.audit.replied(&request, &outcome);
            // These have short time limits.
            let is_quick = request.kind == CallKind::Webhook
                || matches!(request.action, Action::Poll { .. } | Action::Cancel { .. });
            let takes = state.think();
            (outcome, if is_quick && !is_out { takes % 1_000 } else { takes })
        };
        if takes > 0 {
            tokio::time::sleep(Duration::from_millis(takes)).await;
        }
        self.travel().await;
        outcome
    }

    fn agent_price(&self, input: &Value) -> Option<f64> {
        input["price"].as_f64()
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
