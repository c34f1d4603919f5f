//! Moves runs on with the results and timers queues' messages.

use std::process::ExitCode;

use convoke_functions::{Kind, start};
use lambda_runtime::{run, service_fn};

fn main() -> ExitCode {
    convoke_runtime::serve_if_helper();
    start(Kind::Large, async |stack| {
        let runtime = stack.runtime();
        run(service_fn(|event| stack.consume(&runtime, event))).await
    })
}
