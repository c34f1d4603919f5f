//! Joins the queues to the runtime.

use std::time::Duration;

use convoke_runtime::Runtime;

use crate::{Aws, SqsBatchResponse, SqsEvent};

impl Aws {
    /// Handles a batch from any of the stack's queues, all at once, and names the records that must
    /// come again. `time_left` is the invocation's; this returns within it.
    pub fn consume<'a>(
        &'a self,
        runtime: &'a Runtime,
        event: SqsEvent,
        time_left: Duration,
    ) -> impl Future<Output = SqsBatchResponse> + Send + 'a {
        let orchestrate = |run, signals| runtime.orchestrate(run, signals);
        let execute = |dispatch, time_left| runtime.execute(dispatch, time_left);
        self.sqs.consume(event, time_left, orchestrate, execute)
    }
}
