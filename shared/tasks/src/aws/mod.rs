//! Calls to SQS, EventBridge and Lambda, with the process's own AWS credentials.

mod eventbridge;
mod lambda;
mod sqs;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use convoke_calls::Failure;

pub(crate) use self::eventbridge::Buses;
pub(crate) use self::lambda::Functions;
pub(crate) use self::sqs::Sqs;
use crate::net::causes;

/// Substrings of the error codes that are transient, although they come with a 4xx status. The SDK
/// would retry these.
const TRANSIENT_CODES: [&str; 4] =
    ["Throttl", "RequestLimitExceeded", "RequestTimeout", "ExpiredToken"];

fn failure<E>(target: &str, error: &SdkError<E>) -> Failure
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let cause = causes(error).last().unwrap_or(error);
    let why = error.message().map_or_else(|| cause.to_string(), str::to_owned);
    let reason = format!("could not publish to {target}: {why}");
    let is_refused = error.raw_response().is_some_and(|reply| reply.status().is_client_error());
    let code = error.code().unwrap_or_default();
    if is_refused && !TRANSIENT_CODES.iter().any(|part| code.contains(part)) {
        Failure::terminal(format!("{reason}; check that it exists, and may be sent to from here"))
    } else {
        Failure::retryable(reason)
    }
}
