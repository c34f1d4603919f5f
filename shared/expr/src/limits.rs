//! The limits that expressions run under, and the faults that name them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Fault;

const MIB: usize = 1 << 20;

/// The stack of the thread that compiles and runs expressions. Only what is touched takes memory.
pub(crate) const STACK_BYTES: usize = 128 * MIB;
pub(crate) const SCRIPT_STACK_BYTES: usize = 8 * MIB;
/// serde_json reads 127 levels, and a result is stored inside other values.
pub(crate) const MAX_RESULT_DEPTH: usize = 100;
pub(crate) const MAX_ERROR_CHARS: usize = 2000;
/// These two bound a syntax check, which runs in the caller's own process.
pub(crate) const MAX_SOURCE_BYTES: usize = 128 << 10;
pub(crate) const MAX_JQ_TOKENS: usize = 10_000;

/// What one job may use.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SandboxLimits {
    /// By the clock, from when a helper has the job. 4 s by default.
    pub time: Duration,
    /// For the input, the work and the result together. 1 GiB by default.
    pub memory_bytes: u64,
    /// The result's length as JSON. 64 MiB by default.
    pub output_bytes: usize,
}

impl Default for SandboxLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(4), memory_bytes: 1 << 30, output_bytes: 64 * MIB }
    }
}

impl SandboxLimits {
    /// It is beside `memory_bytes`.
    pub(crate) fn stack_bytes(&self) -> usize {
        (self.memory_bytes as usize / 2).clamp(2 * SCRIPT_STACK_BYTES, STACK_BYTES)
    }

    pub(crate) fn time_exceeded(&self) -> Fault {
        exceeded("time", &format!("{} s", self.time.as_secs_f64()))
    }

    pub(crate) fn memory_exceeded(&self) -> Fault {
        exceeded("memory", &size(self.memory_bytes))
    }

    pub(crate) fn output_exceeded(&self) -> Fault {
        exceeded("output size", &size(self.output_bytes as u64))
    }
}

pub(crate) fn stack_exceeded(bytes: usize) -> Fault {
    exceeded("stack", &format!("{}; look for endless recursion", size(bytes as u64)))
}

pub(crate) fn result_too_deep() -> Fault {
    exceeded("nesting", &format!("{MAX_RESULT_DEPTH} levels in its result"))
}

pub(crate) fn input_too_deep() -> Fault {
    exceeded("nesting", "127 levels in its input")
}

fn exceeded(limit: &str, figure: &str) -> Fault {
    Fault::Limit(format!("the expression exceeded the {limit} limit of {figure}"))
}

fn size(bytes: u64) -> String {
    let mib = MIB as u64;
    if bytes.is_multiple_of(mib) {
        format!("{} MiB", bytes / mib)
    } else {
        format!("{bytes} bytes")
    }
}
