//! Answers API Gateway. It commits to runs itself, for starts and controls.

use std::process::ExitCode;

use convoke_functions::{Gateway, start};
use lambda_http::{run, service_fn};

fn main() -> ExitCode {
    convoke_runtime::serve_if_helper();
    start(async |stack| {
        let (telemetry, gateway) = (stack.telemetry.clone(), Gateway::new(stack).await?);
        let answer = async |request| {
            let response = gateway.answer(request).await;
            telemetry.flush().await;
            response
        };
        run(service_fn(&answer)).await
    })
}
