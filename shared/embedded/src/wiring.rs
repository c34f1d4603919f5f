//! Joins the queues to the runtime.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use convoke_runtime::{Dispatch, Orchestrator, RunId, Runtime, Signal, Sweeper, Worker};

use crate::Embedded;
use crate::database::Database;
use crate::queues::{Handled, Handlers};

impl Embedded {
    /// Resumes the open runs, then delivers messages and sweeps each minute. It never ends, and
    /// dropping it stops the work.
    pub fn run(self, runtime: Runtime) -> impl Future<Output = ()> {
        let database = self.database.clone();
        let (orchestrator, worker, sweeper) =
            (runtime.orchestrator(), runtime.worker(), runtime.sweeper());
        sweeper.note_start();
        // Outside calls can never fill the last slots, which are left for polls and work that calls nobody.
        let most_calls = runtime.shares().most();
        self.deliver_to(
            Arc::new(Wired { orchestrator, worker, sweeper, database }),
            most_calls + most_calls.max(256) / 4,
        )
    }
}

/// A message that fails for want of room is kept until there is some, however long that takes.
struct Wired {
    orchestrator: Orchestrator,
    worker: Worker,
    sweeper: Sweeper,
    database: Database,
}

#[async_trait]
impl Handlers for Wired {
    async fn orchestrate(&self, run: RunId, signals: Vec<Signal>) -> Handled {
        let batch = |again: bool| signals.iter().cloned().chain(again.then_some(Signal::Resend));
        let transaction = |again| self.orchestrator.orchestrate(run, batch(again).collect());
        self.database.until_there_is_room(transaction).await.map_err(|error| error.to_string())
    }

    async fn execute(&self, dispatch: Dispatch, time_left: Duration) -> Handled<Vec<Dispatch>> {
        let call = |_| self.worker.execute(dispatch, time_left);
        self.database.until_there_is_room(call).await.map_err(|error| error.to_string())
    }

    async fn sweep(&self) -> Handled {
        self.sweeper.sweep().await.map_err(|error| error.to_string())
    }

    async fn recover(&self) -> Handled {
        self.sweeper.recover().await.map_err(|error| error.to_string())
    }
}
