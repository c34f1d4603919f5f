//! The process's threads and signals.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::stop::Stop;

/// How long an exit waits for a reply, an expression or a write that is under way.
pub const WINDING_DOWN: Duration = Duration::from_millis(500);

/// Runs `work`, and then stops all that it spawned.
pub fn block_on<T>(work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
    // A core is left for the database's writer and the expressions' helpers.
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1);
    let threads = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.max(1))
        .enable_all()
        .build();
    let threads = threads.map_err(|why| Stop::cannot("start threads", why))?;
    let result = threads.block_on(work);
    threads.shutdown_timeout(WINDING_DOWN);
    result
}

/// Ctrl-C and SIGTERM, which from now on no longer kill the process.
pub struct Interrupts([Signal; 2]);

impl Interrupts {
    pub fn catch() -> Result<Self, Stop> {
        let catch = |kind| signal(kind).map_err(|error| Stop::cannot("catch signals", error));
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
