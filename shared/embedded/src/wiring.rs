//! Joins the queues to the runtime.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use convoke_runtime::{Dispatch, RunId, Runtime, Signal};

use crate::Embedded;
use crate::queues::{Handled, Handlers};

impl Embedded {
    /// Resumes the open runs, then delivers messages and sweeps each minute. It never ends, and
    /// dropping it stops the work.
    pub async fn run(self, runtime: Arc<Runtime>) {
        self.deliver_to(runtime).await;
    }
}

#[async_trait]
impl Handlers for Runtime {
    async fn orchestrate(&self, run: RunId, signals: Vec<Signal>) -> Handled {
        Runtime::orchestrate(self, run, signals).await.map_err(|error| error.to_string())
    }

    async fn execute(&self, dispatch: Dispatch, time_left: Duration) -> Handled {
        Runtime::execute(self, dispatch, time_left).await.map_err(|error| error.to_string())
    }

    async fn sweep(&self) -> Handled {
        Runtime::sweep(self).await.map_err(|error| error.to_string())
    }

    async fn recover(&self) -> Handled {
        Runtime::recover(self).await.map_err(|error| error.to_string())
    }
}
