//! Answers API Gateway. It commits to runs itself, for starts and controls.

use std::process::ExitCode;

use convoke_functions::{Gateway, Kind, start};
use lambda_http::{run, run_with_streaming_response, service_fn};

fn main() -> ExitCode {
    convoke_runtime::serve_if_helper();
    start(Kind::Gateway, async |stack| {
        let streams = std::env::var("CONVOKE_STREAMS").is_ok_and(|it| it == "true");
        let (telemetry, gateway) = (stack.telemetry.clone(), Gateway::new(stack, streams).await?);
        let answer = async |request| {
            let response = gateway.answer(request).await;
            telemetry.flush().await;
            response
        };
        if streams {
            run_with_streaming_response(service_fn(&answer)).await
        } else {
            run(service_fn(&answer)).await
        }
    })
}
