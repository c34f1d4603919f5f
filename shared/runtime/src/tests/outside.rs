//! Stand-ins for other people's services. Each answers `{n}` with `{n: n + 1}`.

use std::collections::BTreeMap;
use std::sync::Mutex;

use async_trait::async_trait;
use convoke_expr::{Fault, Job};
use serde_json::{Value, json};

use crate::ports::{Action, Evaluator, Executor, Request};
use crate::{Failure, Follow, Outcome, TaskId};

/// The input `fails` is how many attempts fail before one succeeds.
pub fn result(input: &Value, attempt: u64) -> Option<Value> {
    let succeeds = attempt >= input["fails"].as_u64().unwrap_or(0);
    succeeds.then(|| json!({ "n": input["n"].as_u64().unwrap_or(0) + 1, "echo": input["echo"] }))
}

#[derive(Default)]
pub struct Outside {
    /// By idempotency key, the attempts that made a call, each as often as it did.
    pub calls: Mutex<BTreeMap<String, Vec<TaskId>>>,
}

#[async_trait]
impl Executor for Outside {
    async fn call(&self, request: Request) -> Outcome {
        tokio::task::yield_now().await;
        let mut calls = self.calls.lock().unwrap();
        let made = calls.entry(request.idempotency_key).or_default();
        if let Action::Perform | Action::Send { .. } = request.action {
            made.push(request.task);
        }
        match request.action {
            Action::Send { message_id } => {
                Outcome::Working { remote: message_id, output: json!({}), follow: Follow::Poll }
            }
            Action::Poll { remote } if request.input["endless"] == true => {
                Outcome::Working { remote, output: json!({}), follow: Follow::Poll }
            }
            _ => result(&request.input, made.len().saturating_sub(1) as u64).map_or_else(
                || Failure::retryable("it failed as planned").confirmed().into(),
                Outcome::Completed,
            ),
        }
    }
}

#[async_trait]
impl Evaluator for Outside {
    async fn evaluate(&self, job: Job) -> Result<Value, Fault> {
        convoke_expr::evaluate(&job)
    }
}
