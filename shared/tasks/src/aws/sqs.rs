//! An EVENT task's message, on SQS.

use aws_sdk_sqs::Client;
use convoke_calls::Request;
use convoke_calls::event::SqsMessage;
use convoke_calls::{Failure, RunId};
use tokio::sync::OnceCell;

use super::failure;

#[derive(Default)]
pub(crate) struct Sqs(pub(crate) OnceCell<Client>);

impl Sqs {
    pub async fn send(&self, message: &SqsMessage, request: &Request) -> Result<(), Failure> {
        let queue = message.queue.as_str();
        let client = self.0.get_or_init(connect).await;
        let target = format!("the SQS queue {queue}");
        let url = if queue.contains("://") {
            Some(queue.to_owned())
        } else {
            let found = client.get_queue_url().queue_name(queue).send().await;
            found.map_err(|error| failure(&target, &error))?.queue_url
        };
        // Of the characters that SQS refuses, JSON leaves these two unescaped.
        let body =
            message.body.to_string().replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff");
        let mut send = client.send_message().set_queue_url(url).message_body(body);
        if queue.ends_with(".fifo") {
            // Hashed, because SQS limits the id's length and alphabet.
            let once = RunId::derive(&[&request.idempotency_key]);
            send = (send.message_group_id(request.task.run.to_string()))
                .message_deduplication_id(once.to_string());
        }
        send.send().await.map(drop).map_err(|error| failure(&target, &error))
    }
}

async fn connect() -> Client {
    Client::new(&crate::sigv4::aws_config().await)
}
