//! The runtime that sweeps, and starts the schedules' runs.

use std::sync::Arc;

use convoke_runtime::Runtime;
use convoke_service::Service;
use lambda_runtime::Error;

use crate::Stack;
use crate::renewed::Renewed;
use crate::stack::NoCalls;

pub struct Sweeper {
    stack: Stack,
    runtime: Renewed<Runtime, 0>,
}

impl Sweeper {
    pub fn new(stack: Stack) -> Self {
        Self { runtime: stack.renewed([]), stack }
    }

    pub async fn sweep(&self) -> Result<(), Error> {
        let build = |[]: [_; 0], config| Ok(self.stack.runtime_with(Arc::new(NoCalls), config));
        let swept = match self.runtime.get(build).await {
            Ok(runtime) => sweep_and_fire(runtime).await,
            // With no convoke.toml at all the schedules wait, but no run must.
            Err(error) => {
                self.stack.runtime().sweeper().sweep().await.map_err(Error::from).and(Err(error))
            }
        };
        self.stack.telemetry.flush().await;
        swept
    }
}

/// A failure of the sweep does not hold up the schedules, nor the other way round.
async fn sweep_and_fire(runtime: Runtime) -> Result<(), Error> {
    let (sweeper, schedules) = (runtime.sweeper(), Service::new(runtime).schedules());
    let (swept, fired) = tokio::join!(sweeper.sweep(), schedules.fire_due());
    swept.and(fired)?;
    Ok(sweeper.publish_sweep().await?)
}
