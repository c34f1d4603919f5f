//! The helper process's own side.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{env, process, thread};

use rlimit::Resource;

use super::wire;
use crate::limits::STACK_BYTES;
use crate::{Language, SandboxLimits, job};

static INSTALLED: AtomicBool = AtomicBool::new(false);

/// Every binary calls this first in `main`. In a helper process it serves jobs on standard input
/// and output, and never returns.
pub fn serve_if_helper() {
    INSTALLED.store(true, Ordering::Relaxed);
    if let Ok(limits) = env::var(wire::MARKER) {
        process::exit(serve(&limits).unwrap_or(1));
    }
}

pub(super) fn is_installed() -> bool {
    INSTALLED.load(Ordering::Relaxed)
}

/// Jobs run on a second thread while this one keeps the time, so that a helper stops even when
/// its parent is no longer there to kill it. Gives the exit code.
fn serve(limits: &str) -> io::Result<i32> {
    let limits: SandboxLimits = serde_json::from_str(limits)?;
    restrict(&limits)?;
    let (jobs, inbox) = mpsc::channel::<((Language, String), Vec<u8>)>();
    let (outbox, results) = mpsc::channel();
    thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        inbox.into_iter().try_for_each(|((language, source), input)| {
            outbox.send(job::run(&language, &source, input, &limits))
        })
    })?;
    let mut input = io::stdin().lock();
    // `Stdout` would search each result for line ends.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    while let Ok(job) = wire::receive(&mut input) {
        jobs.send(job).map_err(io::Error::other)?;
        match results.recv_timeout(limits.time) {
            Ok(result) => {
                wire::send(&output, &result.as_ref().err(), result.as_deref().unwrap_or_default())?;
            }
            Err(RecvTimeoutError::Timeout) => return Ok(wire::OUT_OF_TIME),
            Err(crashed @ RecvTimeoutError::Disconnected) => return Err(io::Error::other(crashed)),
        }
    }
    Ok(0)
}

fn restrict(limits: &SandboxLimits) -> io::Result<()> {
    Resource::CORE.set(0, 0)?;
    // Elsewhere this limit does not cover mapped memory, which is where large values go.
    if cfg!(target_os = "linux") {
        let wanted = limits.memory_bytes.saturating_add(STACK_BYTES as u64);
        let most = wanted.min(Resource::DATA.get_hard()?);
        Resource::DATA.set(most, most)?;
    }
    Ok(())
}
