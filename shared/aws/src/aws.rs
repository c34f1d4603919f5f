//! The back end as a whole.

use std::sync::Arc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, SdkConfig};
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use convoke_runtime::ports::{Backend, PortError};

use crate::board::TableBoard;
use crate::bodies::Bodies;
use crate::format::FORMAT;
use crate::queues::Sqs;
use crate::secrets::SecretsManager;
use crate::table::Table;

/// The SDK's default is to wait for ever on a connection that has gone quiet.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const REQUEST_ATTEMPTS: u32 = 4;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{0} is not set; give the function the variables that infra/template.yaml does")]
    MissingVariable(&'static str),
    #[error(
        "the table {table} holds data of format {found}, and this Convoke reads format {FORMAT}; \
         upgrade Convoke"
    )]
    Newer { table: String, found: u64 },
    #[error(
        "the table {table} holds data of format {found}, which no release of Convoke wrote, and \
         this Convoke reads format {FORMAT}; deploy a new stack"
    )]
    Older { table: String, found: u64 },
    #[error(transparent)]
    Unreachable(#[from] PortError),
}

/// The stack's resources.
pub(crate) struct Names {
    pub table: String,
    pub bucket: String,
    pub results_queue: String,
    pub timers_queue: String,
    pub calls_queue: String,
    pub quick_queue: String,
    pub heavy_queue: String,
    pub events_queue: String,
    pub secrets_prefix: String,
    /// Of the invocations that each queue drives.
    pub cap: Option<u32>,
}

impl Names {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self, OpenError> {
        let need = |name| {
            variable(name).filter(|it| !it.is_empty()).ok_or(OpenError::MissingVariable(name))
        };
        Ok(Self {
            table: need("CONVOKE_TABLE")?,
            bucket: need("CONVOKE_BUCKET")?,
            results_queue: need("CONVOKE_RESULTS_QUEUE")?,
            timers_queue: need("CONVOKE_TIMERS_QUEUE")?,
            calls_queue: need("CONVOKE_CALLS_QUEUE")?,
            quick_queue: need("CONVOKE_QUICK_QUEUE")?,
            heavy_queue: need("CONVOKE_HEAVY_QUEUE")?,
            cap: variable("CONVOKE_QUEUE_CAP").and_then(|it| it.parse().ok()),
            events_queue: need("CONVOKE_EVENTS_QUEUE")?,
            secrets_prefix: need("CONVOKE_SECRETS_PREFIX")?,
        })
    }
}

pub struct Aws {
    backend: Backend,
    table: Arc<Table>,
    pub(crate) sqs: Arc<Sqs>,
}

impl Aws {
    /// Takes the stack's resources from `CONVOKE_*` variables, and the rest as any AWS client does.
    /// Loading a body of more than `largest_body` bytes is an error.
    pub async fn from_env(largest_body: usize) -> Result<Self, OpenError> {
        let names = Names::read(|name| std::env::var(name).ok())?;
        let aws = Self::new(&config_loader().load().await, &names, largest_body);
        aws.table.check_format().await.map(|()| aws)
    }

    pub(crate) fn new(config: &SdkConfig, names: &Names, largest_body: usize) -> Self {
        let bodies = Bodies::new(config, &names.bucket, largest_body);
        let table = Arc::new(Table::new(config, &names.table, bodies.clone()));
        let sqs = Arc::new(Sqs::new(config, names, bodies));
        let backend = Backend {
            relay: Some(table.clone()),
            amendments: Some(table.clone()),
            log: table.clone(),
            wake: table.clone(),
            claims: table.clone(),
            documents: table.clone(),
            index: table.clone(),
            board: Arc::new(TableBoard::new(table.clone())),
            queues: sqs.clone(),
            secrets: Arc::new(SecretsManager::new(config, &names.secrets_prefix)),
        };
        Self { backend, table, sqs }
    }

    pub fn backend(&self) -> Backend {
        self.backend.clone()
    }
}

pub(crate) fn config_loader() -> ConfigLoader {
    let https =
        aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring));
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(REQUEST_TIMEOUT);
    aws_config::from_env()
        .http_client(https.build_https())
        .timeout_config(timeouts.build())
        .retry_config(RetryConfig::standard().with_max_attempts(REQUEST_ATTEMPTS))
}
