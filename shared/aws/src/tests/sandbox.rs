//! A table, a bucket and queues of a test's own. They go when LocalStack stops.

use std::net::SocketAddr;
use std::time::Duration;

use aws_config::{Region, SdkConfig};
use aws_lambda_events::sqs::SqsMessage;
use aws_sdk_dynamodb::config::Credentials;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType, ScalarAttributeType,
};
use aws_sdk_sqs::types::{MessageSystemAttributeName, QueueAttributeName};
use serde_json::{Map, json};

use crate::Aws;
use crate::aws::{Names, config_loader};
use crate::bodies::Bodies;
use crate::requests::token;
use crate::table::BY_TIME;

pub struct Sandbox {
    pub config: SdkConfig,
    pub names: Names,
    pub aws: Aws,
    pub sqs: aws_sdk_sqs::Client,
}

pub fn localstack() -> SocketAddr {
    let url = std::env::var("AWS_ENDPOINT_URL").unwrap_or_default();
    let address =
        url.strip_prefix("http://").and_then(|rest| rest.trim_end_matches('/').parse().ok());
    address.filter(|address: &SocketAddr| address.ip().is_loopback()).expect(
        "AWS_ENDPOINT_URL must be LocalStack's loopback address, as in http://127.0.0.1:4566; \
         run tests/run.sh localstack",
    )
}

/// Uses none of the developer's own credentials.
pub async fn config(address: SocketAddr) -> SdkConfig {
    config_loader()
        .endpoint_url(format!("http://{address}"))
        .region(Region::new("us-east-1"))
        .credentials_provider(Credentials::new("test", "test", None, None, "tests"))
        .load()
        .await
}

impl Sandbox {
    pub async fn new() -> Self {
        let config = config(localstack()).await;
        let name = format!("test-{}", token());
        create_table(&config, &name).await;
        aws_sdk_s3::Client::new(&config).create_bucket().bucket(&name).send().await.unwrap();
        let sqs = aws_sdk_sqs::Client::new(&config);
        let queue = async |suffix: &str| {
            let mut create = sqs.create_queue().queue_name(format!("{name}-{suffix}"));
            create = create.attributes(QueueAttributeName::VisibilityTimeout, "900");
            if suffix.ends_with(".fifo") {
                create = create.attributes(QueueAttributeName::FifoQueue, "true");
            }
            create.send().await.unwrap().queue_url.unwrap()
        };
        let names = Names {
            results_queue: queue("results.fifo").await,
            timers_queue: queue("timers").await,
            calls_queue: queue("calls").await,
            quick_queue: queue("quick").await,
            heavy_queue: queue("heavy").await,
            cap: None,
            events_queue: queue("events").await,
            table: name.clone(),
            bucket: name.clone(),
            secrets_prefix: name,
        };
        Self { aws: Aws::new(&config, &names, usize::MAX), config, names, sqs }
    }

    pub async fn objects(&self) -> Vec<String> {
        Bodies::new(&self.config, &self.names.bucket, usize::MAX).keys_under("").await.unwrap()
    }

    /// One batch, maybe empty, in the shape that Lambda gives it.
    pub async fn receive(&self, queue: &str) -> Vec<SqsMessage> {
        let receive = self.sqs.receive_message().queue_url(queue).max_number_of_messages(10);
        let receive = receive.message_system_attribute_names(MessageSystemAttributeName::All);
        let name = queue.rsplit('/').next().unwrap();
        let record = |message: aws_sdk_sqs::types::Message| {
            let attributes = message.attributes.into_iter().flatten();
            json!({
                "messageId": message.message_id,
                "receiptHandle": message.receipt_handle,
                "body": message.body,
                "attributes": Map::from_iter(attributes.map(|(key, value)| (key.to_string(), value.into()))),
                "eventSourceARN": format!("arn:aws:sqs:us-east-1:000000000000:{name}"),
            })
        };
        let messages = receive.send().await.unwrap().messages.unwrap_or_default();
        serde_json::from_value(messages.into_iter().map(record).collect()).unwrap()
    }

    pub async fn await_batch(&self, queue: &str) -> Vec<SqsMessage> {
        for _ in 0..600 {
            match self.receive(queue).await {
                batch if batch.is_empty() => tokio::time::sleep(Duration::from_millis(100)).await,
                batch => return batch,
            }
        }
        panic!("nothing came from {queue}");
    }

    pub async fn acknowledge(&self, queue: &str, record: &SqsMessage) {
        let delete = self.sqs.delete_message().queue_url(queue);
        delete.set_receipt_handle(record.receipt_handle.clone()).send().await.unwrap();
    }
}

/// As in infra/template.yaml.
async fn create_table(config: &SdkConfig, name: &str) {
    use ScalarAttributeType::{N, S};

    let attributes =
        [("pk", S), ("sk", S), ("time_shard", S), ("time_ms", N)].map(|(name, kind)| {
            AttributeDefinition::builder()
                .attribute_name(name)
                .attribute_type(kind)
                .build()
                .unwrap()
        });
    let keys = |hash: &str, range: &str| {
        let keys = [(hash, KeyType::Hash), (range, KeyType::Range)].map(|(name, kind)| {
            KeySchemaElement::builder().attribute_name(name).key_type(kind).build().unwrap()
        });
        Some(keys.into())
    };
    let projection = Projection::builder().projection_type(ProjectionType::Include);
    let index = GlobalSecondaryIndex::builder()
        .index_name(BY_TIME)
        .set_key_schema(keys("time_shard", "time_ms"))
        .projection(projection.non_key_attributes("facts").build());
    let create = aws_sdk_dynamodb::Client::new(config)
        .create_table()
        .table_name(name)
        .billing_mode(BillingMode::PayPerRequest)
        .set_attribute_definitions(Some(attributes.into()))
        .set_key_schema(keys("pk", "sk"))
        .global_secondary_indexes(index.build().unwrap());
    create.send().await.unwrap();
}
