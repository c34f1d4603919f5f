//! Makes the calls on its queue, and starts runs for the events queue.

use std::process::ExitCode;

use convoke_functions::{Kind, Worker, start};
use lambda_runtime::{run, service_fn};

fn main() -> ExitCode {
    convoke_runtime::serve_if_helper();
    let is_small = std::env::var("CONVOKE_IS_SMALL").is_ok_and(|it| it == "true");
    start(if is_small { Kind::SmallWorker } else { Kind::Large }, async |stack| {
        let worker = Worker::new(stack);
        run(service_fn(|event| worker.consume(event))).await
    })
}
