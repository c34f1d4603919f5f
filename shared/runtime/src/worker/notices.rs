//! Notifying a webhook or an event bus that a run has ended.

use std::sync::Arc;

use convoke_calls::Call;
use convoke_calls::event::BusEvent;
use convoke_calls::webhook::Webhook;
use convoke_engine::Namespace;
use convoke_engine::{Failure, Millis, Outcome, Run, RunId, RunStatus, TaskId};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::outside::{Origin, Outside};
use crate::base::{Clock, Error};
use crate::config::{Destination, Settings};
use crate::stores::SecretStore;

const KIND: &str = "run.ended";
/// Leaves room under EventBridge's long-standing limit of 256 KB an event.
const LARGEST_OUTPUT: usize = 200_000;
const LONGEST_REASON: usize = 4_000;

pub(super) struct Notice {
    run: RunId,
    listener: String,
    /// The same for each try.
    id: String,
    ended: Millis,
    data: Value,
}

impl Notice {
    /// The notice of the ending that came after that many reopenings.
    pub fn of(
        run: &Run,
        listener: &str,
        status: RunStatus,
        ended: Millis,
        reopenings: u32,
    ) -> Self {
        let id = RunId::derive(&["notice", &run.id.to_string(), listener, &reopenings.to_string()]);
        let is_current = run.reopenings == reopenings;
        let reason = run.reason.as_ref().filter(|_| is_current);
        let mut data = json!({
            "noticeId": id,
            "workflowId": run.id,
            "workflowName": run.start.name,
            "workflowVersion": run.start.version,
            "namespace": run.namespace(),
            "correlationId": run.start.correlation_id,
            "status": status,
            "startTime": run.created,
            "endTime": ended,
            "reasonForIncompletion": reason.map(|why| format!("{why:.LONGEST_REASON$}")),
        });
        if is_current && run.output.to_string().len() <= LARGEST_OUTPUT {
            data["output"] = Value::clone(&run.output);
        }
        Self { run: run.id, listener: listener.to_owned(), id: id.to_string(), ended, data }
    }
}

pub(crate) struct Notifier {
    secrets: SecretStore,
    outside: Outside,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Notifier {
    pub fn new(
        secrets: SecretStore,
        outside: Outside,
        settings: Arc<Settings>,
        clock: Clock,
    ) -> Self {
        Self { secrets, outside, settings, clock }
    }

    /// The address is read now, so that a corrected one gets the notices that are still owed.
    pub(super) async fn notify(&self, namespace: &Namespace, notice: &Notice) -> Outcome {
        let notify = self.settings.config.notify.get(&notice.listener);
        let notify = notify.filter(|notify| notify.namespace == *namespace);
        let Some(destination) = notify.and_then(|notify| notify.destination()) else {
            return Outcome::Unchanged;
        };
        let outcome = match self.addressed(notice, destination).await {
            Ok(call) => {
                let task = TaskId { run: notice.run, task: 0 };
                self.outside.post(call, Origin::of_post(namespace, task, notice.id.clone())).await
            }
            Err(error) => Failure::retryable(error.to_string()).into(),
        };
        let Outcome::Failed(Failure { reason, .. }) = outcome else {
            return Outcome::Unchanged;
        };
        tracing::error!(run = %notice.run, notify = notice.listener, reason, "a notice did not arrive");
        // Even a refusal is retried, since its cause may be mended meanwhile.
        Failure::retryable(reason).into()
    }

    async fn addressed(&self, notice: &Notice, to: Destination<'_>) -> Result<Call, Error> {
        let Notice { id, ended, data, .. } = notice;
        let (url, is_signed) = match to {
            Destination::Bus(bus) => {
                let event =
                    BusEvent { bus: bus.to_owned(), detail_type: KIND, detail: data.clone() };
                return Ok(Call::BusEvent(event));
            }
            Destination::Webhook { url, is_signed } => (url, is_signed),
        };
        let time = Timestamp::from_millisecond(*ended as i64).unwrap_or_default().to_string();
        let body = json!({ "type": KIND, "timestamp": time, "data": data });
        let mut headers = vec![("webhook-id".to_owned(), id.clone())];
        if is_signed {
            let key = self.secrets.notice_key(&notice.listener).await?;
            headers = key.sign(id, self.clock.now(), body.to_string().as_bytes());
        }
        Ok(Call::Webhook(Webhook::new(url.to_owned(), headers, body)))
    }
}
