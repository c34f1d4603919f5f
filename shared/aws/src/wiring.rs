//! Joins the queues to the runtime.

use std::time::Duration;

use convoke_runtime::Runtime;
use convoke_service::triggers::Events;

use crate::queues::EVENTS;
use crate::{Aws, SqsBatchResponse, SqsEvent};

impl Aws {
    /// Handles a batch from any of the stack's queues, all at once, and names the records that must
    /// come again. `time_left` is the invocation's; this returns within it.
    pub async fn consume(
        &self,
        runtime: &Runtime,
        events: &Events,
        event: SqsEvent,
        time_left: Duration,
    ) -> SqsBatchResponse {
        let source = event.records.first().and_then(|it| it.event_source_arn.as_deref());
        if let Some((EVENTS, _)) = source.and_then(|arn| self.sqs.with_arn(arn)) {
            let receive = |id, body| events.receive(id, body);
            return self.sqs.consume_events(&event.records, time_left, receive).await;
        }
        let (orchestrator, worker) = (runtime.orchestrator(), runtime.worker());
        let orchestrate = |run, signals| orchestrator.orchestrate(run, signals);
        let execute = |dispatch, time_left| worker.execute(dispatch, time_left);
        self.sqs.consume(event, time_left, orchestrate, execute).await
    }
}
