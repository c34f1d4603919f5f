//! A notice, on an event bus.

use aws_sdk_eventbridge::Client;
use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use convoke_calls::Failure;
use convoke_calls::event::BusEvent;
use tokio::sync::OnceCell;

use super::failure;
use crate::sigv4::aws_config;

const SOURCE: &str = "convoke";

#[derive(Default)]
pub(crate) struct Buses(OnceCell<Client>);

impl Buses {
    pub async fn put(&self, event: &BusEvent) -> Result<(), Failure> {
        let client = self.0.get_or_init(async || Client::new(&aws_config().await)).await;
        let bus = &event.bus;
        let target = format!("the event bus {bus}");
        let entry = PutEventsRequestEntry::builder().event_bus_name(bus).source(SOURCE);
        let entry = entry.detail_type(event.detail_type);
        let put = client.put_events().entries(entry.detail(event.detail.to_string()).build());
        let reply = put.send().await.map_err(|error| failure(&target, &error))?;
        // The request succeeds even if its entry fails.
        match reply.entries().iter().find_map(|entry| entry.error_code()) {
            Some(code) => Err(Failure::retryable(format!("could not publish to {target}: {code}"))),
            None => Ok(()),
        }
    }
}
