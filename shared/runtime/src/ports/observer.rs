//! Whatever reports on runs to the outside: traces, metrics and logs.

use convoke_engine::Namespace;
use convoke_engine::{Event, Run};
use convoke_plan::Plan;

pub trait Observer: Send + Sync {
    /// Called once these events are durable, by the process that committed them. `run` already
    /// includes them, and is locked meanwhile, so this must not block.
    fn committed(&self, run: &Run, plan: &Plan, events: &[Event]);

    /// Whether new runs are to be traced.
    fn traces(&self) -> bool;

    /// A namespace's metrics in the OpenMetrics format, if they are kept in this process. It has
    /// `calls` in flight, and the process has room for `most_calls`.
    fn metrics(&self, namespace: &Namespace, calls: usize, most_calls: usize) -> Option<String>;
}
