//! Every kind of call, against scripted servers on loopback.

mod agent;
#[cfg(feature = "aws")]
mod aws;
mod card;
mod connections;
mod dialects;
mod event;
pub(crate) mod guard;
mod http;
mod mcp;
mod mock;
mod model;
mod model_tools;
mod oauth;
mod own;
mod push;
mod stream;
mod turn;
mod written;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use convoke_calls::{Executor, Failure, Outcome, PortResult, Secrets, Spent, TaskStatus, Unknown};
use secrecy::SecretString;
use serde_json::{Value, json};

use self::mock::{Mock, Reply, Then};
use self::written::{Action, CallKind, Request, request};
use crate::Settings;

/// 2030-01-01T00:00:00Z.
const STARTED: u64 = 1_893_456_000_000;
const KEY: &str = "sk-of-the-test";

/// Has `KEY` under the names given.
struct Keys(&'static [&'static str]);

#[async_trait]
impl Secrets for Keys {
    async fn get(&self, name: &str) -> PortResult<Option<SecretString>> {
        Ok(self.0.contains(&name).then(|| KEY.into()))
    }

    fn cure(&self, name: &str) -> String {
        format!("export {name}")
    }
}

struct Calls(crate::Calls);

impl Calls {
    async fn reply(&self, written: Request) -> convoke_calls::Reply {
        match written.read() {
            Ok(request) if request.call.mcp_server().is_some() => {
                mcp::in_new_session(&self.0, request).await
            }
            Ok(request) => self.0.call(&request).await,
            Err(failure) => convoke_calls::Reply::not_called(failure),
        }
    }

    async fn call(&self, written: Request) -> Outcome {
        self.reply(written).await.outcome
    }
}

fn calls(settings: Settings, keys: &'static [&'static str]) -> Calls {
    Calls(crate::Calls::new(settings, Arc::new(Keys(keys))).unwrap())
}

/// From the `connections` and the `network` of a `convoke.toml`.
fn configured(toml: &str) -> Result<Settings, String> {
    #[derive(Default, serde::Deserialize)]
    #[serde(default)]
    struct Config {
        connections: std::collections::BTreeMap<String, convoke_calls::connection::Connection>,
        network: convoke_calls::connection::Network,
    }
    let Config { connections, network } = toml::from_str(toml).map_err(|why| why.to_string())?;
    Ok(Settings { connections, network, ..Settings::default() })
}

async fn perform(request: Request) -> Outcome {
    calls(Settings::default(), &[]).call(request).await
}

/// `base` with the fields of `more` laid over it.
fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn remote_task(state: &str) -> Value {
    json!({"kind": "task", "id": "t1", "contextId": "c1", "status": {"state": state}})
}

#[track_caller]
fn completed(outcome: Outcome) -> Value {
    match outcome {
        Outcome::Completed(output) => output,
        other => panic!("not completed: {other:?}"),
    }
}

#[track_caller]
fn failed(outcome: Outcome, status: TaskStatus, reason: &str) -> Failure {
    match outcome {
        Outcome::Failed(it) if it.status == status && it.reason.contains(reason) => it,
        other => panic!("not {status:?} with {reason:?}: {other:?}"),
    }
}

#[track_caller]
fn retryable(outcome: Outcome, reason: &str) -> Failure {
    failed(outcome, TaskStatus::Failed, reason)
}

#[track_caller]
fn terminal(outcome: Outcome, reason: &str) -> Failure {
    failed(outcome, TaskStatus::FailedWithTerminalError, reason)
}
