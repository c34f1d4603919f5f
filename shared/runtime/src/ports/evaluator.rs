//! Runs users' jq and JavaScript.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::available_parallelism;
use std::time::Duration;

use async_trait::async_trait;
use convoke_expr::{Fault, Job, Sandbox, SandboxLimits};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;

/// How long a job waits behind others before it gets a thread and a helper of its own.
const PATIENCE: Duration = Duration::from_millis(25);

#[async_trait]
pub trait Evaluator: Send + Sync {
    async fn evaluate(&self, job: Job) -> Result<Value, Fault>;
}

/// Evaluates in helper processes. The program's `main` must begin with `serve_if_helper()`.
pub struct HelperProcesses {
    sandbox: Arc<Sandbox>,
    line: Arc<Mutex<Line>>,
    usual_threads: usize,
}

#[derive(Default)]
struct Line {
    jobs: VecDeque<(Job, oneshot::Sender<Result<Value, Fault>>)>,
    /// Each takes jobs until there are none.
    threads: usize,
}

impl Default for HelperProcesses {
    fn default() -> Self {
        Self::of(Sandbox::new(SandboxLimits::default()))
    }
}

impl HelperProcesses {
    /// For a Lambda function, in which all expressions together may take this many bytes.
    pub fn in_function(memory: u64) -> Self {
        Self::of(Sandbox::in_function(memory))
    }

    fn of(sandbox: Sandbox) -> Self {
        Self {
            sandbox: Arc::new(sandbox),
            line: Arc::default(),
            usual_threads: available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)),
        }
    }

    fn add_thread_if(&self, is_needed: impl FnOnce(&Line) -> bool) {
        let mut now = self.line.lock();
        if !is_needed(&now) {
            return;
        }
        now.threads += 1;
        drop(now);
        let (sandbox, line) = (Arc::clone(&self.sandbox), Arc::clone(&self.line));
        let next = move || {
            let mut line = line.lock();
            while line.jobs.pop_front_if(|(_, caller)| caller.is_closed()).is_some() {}
            line.threads -= usize::from(line.jobs.is_empty());
            line.jobs.pop_front()
        };
        tokio::task::spawn_blocking(move || {
            while let Some((job, caller)) = next() {
                // The caller may have stopped waiting.
                let _ = caller.send(sandbox.evaluate(&job));
            }
        });
    }
}

#[async_trait]
impl Evaluator for HelperProcesses {
    async fn evaluate(&self, job: Job) -> Result<Value, Fault> {
        let (caller, mut answer) = oneshot::channel();
        self.line.lock().jobs.push_back((job, caller));
        self.add_thread_if(|line| line.threads < self.usual_threads);
        let answer = match tokio::time::timeout(PATIENCE, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                self.add_thread_if(|line| !line.jobs.is_empty());
                answer.await
            }
        };
        answer.unwrap_or_else(|_| Err(Fault::Limit("the evaluator stopped".to_owned())))
    }
}
