//! A synchronous invocation of a Lambda function.

use aws_sdk_lambda::Client;
use aws_sdk_lambda::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_lambda::operation::invoke::InvokeError;
use aws_sdk_lambda::primitives::Blob;
use base64::prelude::{BASE64_STANDARD, Engine};
use convoke_calls::function::{Invocation, output};
use convoke_calls::json::as_text;
use convoke_calls::{Failure, Fate};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::net::{ReplyLimit, causes};
use crate::sigv4::{Signer, aws_config};

#[derive(Default)]
pub(crate) struct Functions(pub(crate) OnceCell<Client>);

impl Functions {
    pub async fn invoke(
        &self,
        Invocation { function, payload }: &Invocation,
        idempotency_key: &str,
        limit: ReplyLimit,
    ) -> Result<Value, Failure> {
        let client = self.0.get_or_try_init(connect).await?;
        let target = format!("the function {function}");
        let context = json!({ "custom": { "idempotencyKey": idempotency_key } }).to_string();
        let invoke =
            client.invoke().function_name(function).payload(Blob::new(payload.to_string()));
        let reply = invoke.client_context(BASE64_STANDARD.encode(context)).send().await;
        let reply = reply.map_err(|error| failure(&target, &error))?;
        let returned = reply.payload().map_or(&[][..], Blob::as_ref);
        limit.check_whole(&target, returned)?;
        let output = output(&String::from_utf8_lossy(returned));
        if reply.function_error().is_none() {
            return Ok(output);
        }
        Err(ended_badly(&target, &output["result"]).with_output(output))
    }
}

/// Lambda reports a timeout, a crash or a reply that it cannot deliver as the function's error,
/// under a type of its own or none. The function may have done its work by then.
fn ended_badly(target: &str, error: &Value) -> Failure {
    let said = as_text(error.get("errorMessage").unwrap_or(error));
    let is_lambdas =
        |kind: &str| ["Sandbox.", "Runtime.", "Function."].iter().any(|it| kind.starts_with(it));
    if error["errorType"].as_str().is_none_or(is_lambdas) {
        return Failure::retryable(format!("{target} gave no reply: {said}")).lost();
    }
    Failure::retryable(format!("{target} threw: {said}"))
}

/// Later, the SDK would report these as it does a request that was sent and lost.
async fn connect() -> Result<Client, Failure> {
    let config = aws_config().await;
    let region = config
        .region()
        .ok_or_else(|| Failure::terminal("there is no AWS region: set AWS_REGION"))?;
    Signer::default().credentials(region.as_ref()).await?;
    Ok(Client::new(&config))
}

fn failure(target: &str, error: &SdkError<InvokeError>) -> Failure {
    let cause = causes(error).last().unwrap_or(error);
    let why = error.message().map_or_else(|| cause.to_string(), str::to_owned);
    let reason = format!("could not invoke {target}: {why}");
    match (error.raw_response().map(|reply| reply.status().as_u16()), error) {
        // It is throttled, or is being created or updated.
        (Some(409 | 429), _) => Failure::retryable(reason).with_fate(Fate::Busy),
        (Some(403 | 404), _) => Failure::terminal(format!(
            "{reason}; check its name, and on AWS that FunctionArns lists it"
        )),
        (Some(400..500), _) | (_, SdkError::ConstructionFailure(_)) => Failure::terminal(reason),
        _ => Failure::retryable(reason).lost(),
    }
}
