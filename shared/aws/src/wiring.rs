//! Joins the queues to the runtime.

use std::time::Duration;

use convoke_runtime::{Pool, Runtime};
use convoke_service::triggers::Events;

use crate::queues::{CALLS, EVENTS, HEAVY, QUICK};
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
        let records = &event.records;
        let pool = match records.first().and_then(|it| self.sqs.source(it)) {
            Some((EVENTS, _)) => {
                let receive = |id, body| events.receive(id, body);
                return self.sqs.consume_events(records, time_left, receive).await;
            }
            Some((QUICK, _)) => Pool::Quick,
            Some((CALLS, _)) => Pool::Light,
            Some((HEAVY, _)) => Pool::Heavy,
            _ => {
                let orchestrator = runtime.orchestrator();
                let orchestrate = |run, signals| orchestrator.orchestrate(run, signals);
                return self.sqs.consume_signals(records, time_left, orchestrate).await;
            }
        };
        let worker = runtime.worker();
        let execute = |dispatch, time_left| worker.execute(dispatch, time_left);
        self.sqs.consume_calls(records, pool, time_left, execute).await
    }
}
