//! The runtime that makes calls, and delegates to its own stack with the self token.

use std::sync::Arc;

use convoke_aws::{SqsBatchResponse, SqsEvent};
use convoke_runtime::Runtime;
use convoke_tasks::{Calls, OwnServer, Settings};
use lambda_runtime::{Error, LambdaEvent};
use secrecy::ExposeSecret;

use crate::Stack;
use crate::renewed::{PUBLIC_URL, Renewed, SELF_TOKEN};

pub struct Worker {
    stack: Stack,
    runtime: Renewed<Arc<Runtime>, 2>,
}

impl Worker {
    pub fn new(stack: Stack) -> Self {
        Self { runtime: Renewed::new(stack.secrets(), [SELF_TOKEN, PUBLIC_URL]), stack }
    }

    pub async fn consume(&self, event: LambdaEvent<SqsEvent>) -> Result<SqsBatchResponse, Error> {
        let runtime = self.runtime.get(|[token, url]| {
            let own = Some(OwnServer {
                urls: vec![url.expose_secret().to_owned()],
                a2a_path: self.stack.settings.a2a_path.clone(),
                token,
            });
            let calls = Calls::new(Settings { own, ..Settings::from_env() }, self.stack.secrets())?;
            Ok(Arc::new(self.stack.runtime_with(Arc::new(calls))))
        });
        self.stack.consume(&*runtime.await?, event).await
    }
}
