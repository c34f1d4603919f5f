//! Makes the calls on the calls queue, and starts runs for the events queue.

use std::process::ExitCode;

use convoke_functions::{Worker, start};
use lambda_runtime::{run, service_fn};

fn main() -> ExitCode {
    convoke_runtime::serve_if_helper();
    start(async |stack| {
        let worker = Worker::new(stack);
        run(service_fn(|event| worker.consume(event))).await
    })
}
