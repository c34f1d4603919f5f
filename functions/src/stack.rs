//! Starting a function, and the stack's resources as it sees them.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use convoke_aws::{Aws, SqsBatchResponse, SqsEvent};
use convoke_runtime::ports::{Executor, HelperProcesses, Request, Secrets};
use convoke_runtime::{Failure, Outcome, Runtime, Settings};
use lambda_runtime::{Error, LambdaEvent};
use tracing::Level;

/// Runs a function, with one JSON object a line as its log.
#[tokio::main]
pub async fn start(function: impl AsyncFnOnce(Stack) -> Result<(), Error>) -> ExitCode {
    // Not a setting, because at lower levels the libraries log whole requests, keys included.
    let log = tracing_subscriber::fmt().json().with_max_level(Level::INFO);
    log.flatten_event(true).with_span_list(false).init();
    match async { function(Stack::from_env().await?).await }.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "the function cannot run");
            ExitCode::FAILURE
        }
    }
}

pub struct Stack {
    aws: Aws,
    pub(crate) settings: Settings,
}

impl Stack {
    async fn from_env() -> Result<Self, Error> {
        Ok(Self { aws: Aws::from_env().await?, settings: Settings::from_env()? })
    }

    /// A runtime that makes no outside calls.
    pub fn runtime(&self) -> Runtime {
        self.runtime_with(Arc::new(NoCalls))
    }

    pub(crate) fn runtime_with(&self, executor: Arc<dyn Executor>) -> Runtime {
        let evaluator = Arc::new(HelperProcesses::default());
        Runtime::new(self.aws.backend(), executor, evaluator, self.settings.clone())
    }

    pub(crate) fn secrets(&self) -> Arc<dyn Secrets> {
        self.aws.backend().secrets
    }

    /// Handles a batch of messages, and answers before the invocation's deadline.
    pub async fn consume(
        &self,
        runtime: &Runtime,
        LambdaEvent { payload, context }: LambdaEvent<SqsEvent>,
    ) -> Result<SqsBatchResponse, Error> {
        let time_left = context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        Ok(self.aws.consume(runtime, payload, time_left).await)
    }
}

/// Keeps the clients for agents, models and MCP out of the three functions that never use them.
struct NoCalls;

#[async_trait]
impl Executor for NoCalls {
    async fn call(&self, _: Request) -> Outcome {
        Failure::retryable("only the worker function makes calls: map the calls queue to it").into()
    }
}
