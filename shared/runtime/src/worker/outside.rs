//! Calls through the executor, each within its time.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Failure, Outcome, TaskId};
use convoke_plan::CallKind;
use serde_json::Value;

use crate::config::Settings;
use crate::ports::{Action, Executor, Request};

const LONGEST_POST: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Outside {
    executor: Arc<dyn Executor>,
    settings: Arc<Settings>,
}

impl Outside {
    pub fn new(executor: Arc<dyn Executor>, settings: Arc<Settings>) -> Self {
        Self { executor, settings }
    }

    pub async fn call(&self, namespace: &str, mut request: Request) -> Outcome {
        // A poll or a cancel that hangs must not hold up its round.
        const LONGEST_POLL: Duration = Duration::from_secs(30);
        if let Action::Poll { .. } | Action::Cancel { .. } = request.action {
            request.time_left = request.time_left.min(LONGEST_POLL);
        }
        request.namespace = namespace.to_owned();
        request.reply_limit = self.settings.limits.payload_bytes;
        let longest = request.time_left;
        tokio::time::timeout(longest, self.executor.call(request)).await.unwrap_or_else(|_| {
            Failure::retryable(format!("no reply came within {} s", longest.as_secs())).into()
        })
    }
}

pub(super) fn post_request(input: Value, task: TaskId, idempotency_key: String) -> Request {
    Request {
        kind: CallKind::Webhook,
        action: Action::Perform,
        input,
        metadata: Value::Null,
        continued: Vec::new(),
        history: Vec::new(),
        task,
        namespace: String::new(),
        idempotency_key,
        started: 0,
        trace: None,
        time_left: LONGEST_POST,
        reply_limit: 0,
    }
}
