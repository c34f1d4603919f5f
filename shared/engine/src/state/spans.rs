//! A run's spans. The trace is in the log and span ids are derived, so messages carry neither.

use convoke_calls::{RunId, TaskNo, Trace};

use crate::state::Run;

impl Run {
    /// The span id of the run, or of one of its tasks. Each reopening gets a new span.
    pub fn span_id(&self, task: Option<TaskNo>, reopenings: u32) -> u64 {
        let name = format!("{}/{}/{reopenings}", self.id, task.map_or(0, |task| task + 1));
        let [.., a, b, c, d, e, f, g] = *RunId::derive(&["span", &name]).as_bytes();
        u64::from_be_bytes([1, a, b, c, d, e, f, g])
    }

    /// The trace context for what `task` calls or starts. With `None`, the run's span is the
    /// parent.
    pub fn trace_under(&self, task: Option<TaskNo>) -> Option<Trace> {
        self.start.trace.map(|trace| Trace { parent: self.span_id(task, 0), ..trace })
    }
}
