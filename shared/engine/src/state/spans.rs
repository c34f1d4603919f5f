//! A run's spans. The log carries its trace and span ids are derived, so no message has to.

use convoke_calls::{RunId, TaskNo, Trace};

use crate::state::Run;

impl Run {
    /// Of the run, or of one of its tasks. What is reopened has a further span for each time.
    pub fn span_id(&self, task: Option<TaskNo>, reopenings: u32) -> u64 {
        let name = format!("{}/{}/{reopenings}", self.id, task.map_or(0, |task| task + 1));
        let [.., a, b, c, d, e, f, g] = *RunId::derive(&["span", &name]).as_bytes();
        u64::from_be_bytes([1, a, b, c, d, e, f, g])
    }

    /// The trace of what this task calls or starts, or else the run itself.
    pub fn trace_under(&self, task: Option<TaskNo>) -> Option<Trace> {
        self.start.trace.map(|trace| Trace { parent: self.span_id(task, 0), ..trace })
    }
}
