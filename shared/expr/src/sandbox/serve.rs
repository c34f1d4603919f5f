//! The helper process's own side.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;
use std::{env, process, thread};

use parking_lot::Mutex;
use rlimit::Resource;

use super::wire;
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
    let (deadline, keeper) = (Arc::new(Mutex::new(None)), thread::current());
    let shared = Arc::clone(&deadline);
    thread::Builder::new().stack_size(limits.stack_bytes()).spawn(move || {
        let note = |deadline: Option<Instant>| {
            *shared.lock() = deadline;
            deadline.inspect(|_| keeper.unpark());
        };
        let worked = catch_unwind(AssertUnwindSafe(|| work(&limits, note)));
        process::exit(if matches!(worked, Ok(Ok(()))) { 0 } else { 1 })
    })?;
    loop {
        let deadline: Option<Instant> = *deadline.lock();
        match deadline.map(|deadline| deadline.checked_duration_since(Instant::now())) {
            // The pause lets a stream of short jobs go by without waking this thread for each.
            None => {
                thread::park();
                thread::sleep(limits.time / 4);
            }
            // Later jobs have later deadlines, so none of them needs to wake this thread.
            Some(Some(left)) => thread::sleep(left),
            Some(None) => return Ok(wire::OUT_OF_TIME),
        }
    }
}

fn work(limits: &SandboxLimits, note_deadline: impl Fn(Option<Instant>)) -> io::Result<()> {
    let mut input = io::stdin().lock();
    // `Stdout` would search each result for line ends.
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    while let Ok(((language, source), json)) = wire::receive::<(Language, String)>(&mut input) {
        note_deadline(Some(Instant::now() + limits.time));
        let result = job::run(&language, &source, json, limits);
        note_deadline(None);
        wire::send(&output, &result.as_ref().err(), result.as_deref().unwrap_or_default())?;
    }
    Ok(())
}

fn restrict(limits: &SandboxLimits) -> io::Result<()> {
    Resource::CORE.set(0, 0)?;
    // Elsewhere this limit does not cover mapped memory, which is where large values go.
    if cfg!(target_os = "linux") {
        let wanted = limits.memory_bytes.saturating_add(limits.stack_bytes() as u64);
        let most = wanted.min(Resource::DATA.get_hard()?);
        Resource::DATA.set(most, most)?;
    }
    Ok(())
}
