//! The runtime that makes calls, and delegates to its own stack with the self token.

use std::sync::Arc;

use convoke_aws::{PUBLIC_URL, SqsBatchResponse, SqsEvent};
use convoke_runtime::Runtime;
use convoke_tasks::{Calls, OwnServer, Settings};
use lambda_runtime::{Error, LambdaEvent};
use secrecy::ExposeSecret;

use crate::Stack;
use crate::renewed::Renewed;

pub struct Worker {
    stack: Stack,
    runtime: Renewed<Runtime, 1>,
}

impl Worker {
    pub fn new(stack: Stack) -> Self {
        Self { runtime: stack.renewed([PUBLIC_URL]), stack }
    }

    pub async fn consume(&self, event: LambdaEvent<SqsEvent>) -> Result<SqsBatchResponse, Error> {
        let runtime = self.runtime.get(|[url], configured| {
            let (config, most_reply_bytes) = (&configured.config, self.stack.memory.largest_body());
            let own = Some(OwnServer {
                urls: vec![url.expose_secret().to_owned()],
                a2a_path: self.stack.settings.a2a_path.clone(),
                token: None,
            });
            let (connections, network) = (config.connections.clone(), config.network);
            let providers = config.providers.clone();
            let settings = Settings {
                own,
                connections,
                network,
                providers,
                most_reply_bytes,
                ..Settings::from_env()
            };
            let calls = Calls::new(settings, self.stack.secrets())?;
            Ok(self.stack.runtime_with(Arc::new(calls), configured))
        });
        self.stack.consume(&runtime.await?, event).await
    }
}
