//! The ports on DynamoDB, SQS, S3 and Secrets Manager.

mod amendments;
mod aws;
mod board;
mod bodies;
mod claims;
mod concurrency;
mod consume;
mod consume_calls;
mod dead_letters;
mod documents;
mod format;
mod index;
mod item;
mod log;
mod queues;
mod relay;
mod requests;
mod scan;
mod search;
mod secrets;
mod table;
#[cfg(test)]
mod tests;
mod totals;
mod wake;
mod wiring;

pub use aws::{Aws, OpenError};
pub use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent};
pub use secrets::PUBLIC_URL;
