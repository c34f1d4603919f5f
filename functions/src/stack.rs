//! Starting a function, and the stack's resources as it sees them.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use convoke_aws::{Aws, SqsBatchResponse, SqsEvent};
use convoke_calls::{Executor, Reply, Request, Secrets};
use convoke_runtime::config::Config;
use convoke_runtime::ports::HelperProcesses;
use convoke_runtime::{Failure, Parts, Runtime, Settings};
use convoke_service::Service;
use convoke_tasks::plain_client;
use convoke_telemetry::{Metrics, Telemetry};
use lambda_runtime::{Error, LambdaEvent};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::memory::{Kind, Memory};
use crate::renewed::Renewed;
use crate::valid_configs::Configured;

/// Runs a function, with one JSON object a line as its log.
#[tokio::main]
pub async fn start(kind: Kind, function: impl AsyncFnOnce(Stack) -> Result<(), Error>) -> ExitCode {
    // Not a setting, because other libraries and levels log requests and replies, secrets included.
    let ours = ["convoke", "lambda_"].map(|prefix| (prefix, Level::INFO));
    let log = tracing_subscriber::fmt().json().with_max_level(Level::INFO);
    log.flatten_event(true)
        .with_span_list(false)
        .finish()
        .with(Targets::new().with_targets(ours))
        .init();
    match async { function(Stack::from_env(kind).await?).await }.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "the function cannot run");
            ExitCode::FAILURE
        }
    }
}

pub struct Stack {
    aws: Aws,
    /// To be flushed before each invocation answers.
    pub telemetry: Arc<Telemetry>,
    pub(crate) settings: Settings,
    pub(crate) memory: Memory,
}

impl Stack {
    async fn from_env(kind: Kind) -> Result<Self, Error> {
        let memory = Memory::from_env(kind);
        let aws = Aws::from_env(memory.largest_body().unwrap_or(usize::MAX)).await?;
        let metrics = Metrics::CloudWatch(std::env::var("CONVOKE_SECRETS_PREFIX")?);
        let telemetry = Telemetry::from_env(metrics, true, plain_client()?, aws.backend().secrets)?;
        Ok(Self {
            aws,
            telemetry,
            memory,
            settings: Settings { small: memory.small(), ..Settings::from_env()? },
        })
    }

    /// A runtime that makes no outside calls and starts no runs, and so needs no `convoke.toml`.
    pub fn runtime(&self) -> Runtime {
        self.runtime_with(Arc::new(NoCalls), Configured { config: Config::default(), fault: None })
    }

    pub(crate) fn runtime_with(
        &self,
        executor: Arc<dyn Executor>,
        Configured { config, fault }: Configured,
    ) -> Runtime {
        let evaluator = Arc::new(HelperProcesses::in_function(self.memory.for_expressions()));
        let settings = Settings { config, config_fault: fault, ..self.settings.clone() };
        let parts = Parts::new(self.aws.backend(), executor, evaluator, settings);
        Runtime::new(Parts { observer: Some(self.telemetry.clone()), ..parts })
    }

    pub(crate) fn secrets(&self) -> Arc<dyn Secrets> {
        self.aws.backend().secrets
    }

    pub(crate) fn renewed<T: Clone, const N: usize>(
        &self,
        names: [&'static str; N],
    ) -> Renewed<T, N> {
        Renewed::new(self.secrets(), self.aws.backend().documents, names)
    }

    /// Handles a batch of messages, and answers before the invocation's deadline.
    pub async fn consume(
        &self,
        runtime: &Runtime,
        LambdaEvent { payload, context }: LambdaEvent<SqsEvent>,
    ) -> Result<SqsBatchResponse, Error> {
        let time_left = context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        let events = Service::new(runtime.clone()).events();
        let response = self.aws.consume(runtime, &events, payload, time_left).await;
        self.telemetry.flush().await;
        Ok(response)
    }
}

/// Keeps the clients for agents, models and MCP out of the functions that never use them.
pub(crate) struct NoCalls;

#[async_trait]
impl Executor for NoCalls {
    async fn call(&self, _: &Request) -> Reply {
        let why = "only the worker function makes calls: map the calls queue to it";
        Reply::not_called(Failure::retryable(why))
    }

    fn connection_price(&self, _: &Request) -> Option<f64> {
        None
    }
}
