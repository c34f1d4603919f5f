//! Runs jobs in helper processes that can be killed.

mod helper;
mod serve;
mod wire;

use std::thread::available_parallelism;

use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use crate::job::read_result;
use crate::{Fault, Job, SandboxLimits};
use helper::{Death, Helper};
pub use serve::serve_if_helper;

/// Helpers beyond one per core, so that a few endless jobs leave room for the rest.
const SPARE_HELPERS: usize = 8;

/// A pool of reusable helper processes, each a copy of this executable started when first needed.
pub struct Sandbox {
    limits: SandboxLimits,
    most_helpers: usize,
    helpers_have_own_group: bool,
    pool: Mutex<Pool>,
    freed: Condvar,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Helper>,
    busy: usize,
}

/// The right to run one helper. Dropping it gives the helper, if it is still there, to the pool.
struct Turn<'a> {
    sandbox: &'a Sandbox,
    helper: Option<Helper>,
}

impl Sandbox {
    pub fn new(limits: SandboxLimits) -> Self {
        let cores = available_parallelism().map_or(1, usize::from);
        let (most_helpers, pool, freed) = (cores + SPARE_HELPERS, Mutex::default(), Condvar::new());
        Self { limits, most_helpers, helpers_have_own_group: true, pool, freed }
    }

    /// For Lambda, which may refuse `setpgid`. It has one helper, so `memory` bounds all jobs together.
    pub fn in_function(memory: u64) -> Self {
        let usual = SandboxLimits::default();
        let limits = SandboxLimits { memory_bytes: memory.min(usual.memory_bytes), ..usual };
        Self { most_helpers: 1, helpers_have_own_group: false, ..Self::new(limits) }
    }

    /// Blocks until the job has a result or has passed a limit.
    pub fn evaluate(&self, job: &Job) -> Result<Value, Fault> {
        let input = job.input_json()?;
        let result = self.wait_for_turn().run(job, &input)?;
        read_result(&result)
    }

    fn wait_for_turn(&self) -> Turn<'_> {
        let mut pool = self.pool.lock();
        self.freed.wait_while(&mut pool, |pool| pool.busy >= self.most_helpers);
        pool.busy += 1;
        Turn { sandbox: self, helper: pool.idle.pop() }
    }
}

impl Turn<'_> {
    fn run(&mut self, job: &Job, input: &[u8]) -> Result<Vec<u8>, Fault> {
        let limits = &self.sandbox.limits;
        let is_reused = self.helper.is_some();
        let start = || Helper::start(limits, self.sandbox.helpers_have_own_group);
        let mut helper = self.helper.take().map_or_else(start, Ok)?;
        match helper.ask(job, input) {
            Ok(reply) => {
                self.helper = helper.is_worth_keeping().then_some(helper);
                reply
            }
            Err(error) => match helper.cause_of_death(&error, limits) {
                // It may have died while idle. Jobs have no effects, so running one again is safe.
                Death::Unexplained(_) if is_reused => self.run(job, input),
                Death::Unexplained(fault) | Death::AtLimit(fault) => Err(fault),
            },
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut pool = self.sandbox.pool.lock();
        pool.busy -= 1;
        pool.idle.extend(self.helper.take());
        self.sandbox.freed.notify_one();
    }
}
