//! The account's quota of Lambda functions, beside what the stack's queues may take of it.

use aws_config::SdkConfig;
use aws_sdk_lambda::Client;
use convoke_runtime::ports::{Concurrency, PortError, PortResult};

use crate::requests::failed;

const READING: &str = "reading the account's quota";
/// Those of the light and the heavy calls.
const SLOW_QUEUES: u32 = 2;

pub(crate) struct Quota {
    config: SdkConfig,
    cap: Option<u32>,
}

impl Quota {
    pub fn new(config: &SdkConfig, cap: Option<u32>) -> Self {
        Self { config: config.clone(), cap }
    }

    pub async fn read(&self, queues: u32) -> PortResult<Concurrency> {
        let reply = Client::new(&self.config).get_account_settings().send().await;
        let limit = reply.map_err(failed(READING))?.account_limit;
        let quota = limit.and_then(|it| u32::try_from(it.unreserved_concurrent_executions?).ok());
        let quota = quota.ok_or_else(|| PortError::new(READING, "Lambda did not give it"))?;
        Ok(Concurrency { quota, cap: self.cap, queues, slow_queues: SLOW_QUEUES })
    }
}
