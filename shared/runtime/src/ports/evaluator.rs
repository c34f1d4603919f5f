//! Runs users' jq and JavaScript.

use std::sync::Arc;

use async_trait::async_trait;
use convoke_expr::{Fault, Job, Sandbox, SandboxLimits};
use serde_json::Value;

#[async_trait]
pub trait Evaluator: Send + Sync {
    async fn evaluate(&self, job: Job) -> Result<Value, Fault>;
}

/// Evaluates in helper processes. The program's `main` must begin with `serve_if_helper()`.
pub struct HelperProcesses(Arc<Sandbox>);

impl Default for HelperProcesses {
    fn default() -> Self {
        Self(Arc::new(Sandbox::new(SandboxLimits::default())))
    }
}

#[async_trait]
impl Evaluator for HelperProcesses {
    async fn evaluate(&self, job: Job) -> Result<Value, Fault> {
        let sandbox = Arc::clone(&self.0);
        let answer = tokio::task::spawn_blocking(move || sandbox.evaluate(&job)).await;
        answer.unwrap_or_else(|error| Err(Fault::Limit(format!("the evaluator stopped: {error}"))))
    }
}
