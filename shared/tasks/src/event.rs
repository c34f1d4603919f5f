//! The EVENT task, for sinks outside Convoke. Its input is the finished message.

use convoke_engine::Failure;
use convoke_runtime::ports::Request;
use serde_json::Value;

use crate::input::Input;

#[derive(Default)]
pub(crate) struct Brokers {
    #[cfg(feature = "aws")]
    sqs: crate::sqs::Sqs,
}

impl Brokers {
    pub async fn publish(&self, request: &Request) -> Result<Value, Failure> {
        let sink = Input(&request.input).required("sink")?;
        match sink.split_once(':').unwrap_or((&sink, "")) {
            ("sqs", "") => Err(Failure::terminal("the sink names no queue; write sqs:NAME_OR_URL")),
            #[cfg(feature = "aws")]
            ("sqs", queue) => self.sqs.send(queue, request).await.map(|()| request.input.clone()),
            #[cfg(not(feature = "aws"))]
            ("sqs", _) => Err(Failure::terminal(
                "this build cannot publish to SQS; build Convoke with `--features aws`",
            )),
            (broker, _) => Err(Failure::terminal(format!(
                "the sink {broker:?} is not supported; use conductor or sqs:NAME_OR_URL, \
                 or reach the broker with an HTTP task"
            ))),
        }
    }
}
