//! Nudges the runs that are due, fires the schedules, and applies retention.

use std::process::ExitCode;

use convoke_functions::{Kind, Sweeper, start};
use lambda_runtime::{LambdaEvent, run, service_fn};
use serde::de::IgnoredAny;

fn main() -> ExitCode {
    convoke_runtime::serve_if_helper();
    start(Kind::Large, async |stack| {
        let sweeper = Sweeper::new(stack);
        run(service_fn(|_: LambdaEvent<IgnoredAny>| sweeper.sweep())).await
    })
}
