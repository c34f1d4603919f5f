//! How much data one process takes in at once: the bodies of its requests, and the inputs of its busy runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::base::Error;
use crate::runs::Runs;

/// A body that takes less is never refused, so that runs can always be steered and read.
const SMALL: usize = 256 << 10;

#[derive(Clone)]
pub struct Memory {
    most: usize,
    of_bodies: Arc<AtomicUsize>,
    runs: Runs,
}

/// One request's part of it, until it is dropped.
pub struct Allotment {
    memory: Memory,
    bytes: usize,
    adds_work: bool,
}

impl Memory {
    pub(crate) fn new(most: usize, runs: Runs) -> Self {
        Self { most, of_bodies: Arc::default(), runs }
    }

    /// Only a request that `adds_work` gives way to busy runs. Any other may be what they wait for.
    pub fn allot(&self, adds_work: bool) -> Allotment {
        Allotment { memory: self.clone(), bytes: 0, adds_work }
    }
}

impl Allotment {
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Error> {
        let Memory { most, of_bodies, runs } = &self.memory;
        // However large it is, it fits in a server that holds little else.
        let more = bytes.min(most / 4 * 3).saturating_sub(self.bytes);
        if bytes < SMALL || more == 0 {
            return Ok(());
        }
        let room = most.saturating_sub(if self.adds_work { runs.footprint() } else { 0 });
        let grown =
            of_bodies.try_update(SeqCst, SeqCst, |it| Some(it + more).filter(|it| *it <= room));
        grown.map(|_| self.bytes += more).map_err(|_| {
            Error::Unavailable(format!(
                "the server has no memory to spare for so large a body, and did nothing with it: \
                 send it again shortly, or raise CONVOKE_MAX_MEMORY_BYTES from {most}"
            ))
        })
    }
}

impl Drop for Allotment {
    fn drop(&mut self) {
        self.memory.of_bodies.fetch_sub(self.bytes, SeqCst);
    }
}
