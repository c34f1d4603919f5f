//! Answers API Gateway. It steps runs itself, for starts and controls.

use std::process::ExitCode;

use convoke_functions::{Gateway, start};
use lambda_http::{run, service_fn};

fn main() -> ExitCode {
    convoke_runtime::serve_if_helper();
    start(async |stack| {
        let gateway = Gateway::new(stack).await?;
        run(service_fn(|request| gateway.answer(request))).await
    })
}
