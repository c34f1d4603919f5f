//! Promises of `Queues`. `receive` waits a short while, and gives what the handlers were sent.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::support::{Dice, HUGE, ODD_KEYS, run};
use crate::ports::{Envelope, PortResult, Queues};
use crate::{CallNo, Dispatch, Message, Millis, Outcome, Signal};

const PATIENCE: Duration = Duration::from_secs(120);

fn outcome(call: CallNo, output: Value) -> Message {
    let signal = Signal::Outcome { call, outcome: Outcome::Completed(output), spent: None };
    Message::Signal { run: run(call % 3), signal }
}

fn dispatch(call: CallNo) -> Message {
    Message::Dispatch(Dispatch { run: run(call % 3), call, tries: 2, pool: Default::default() })
}

/// With nothing failing, each message comes exactly once and none before its time.
async fn deliver(
    queues: &dyn Queues,
    mut receive: impl AsyncFnMut() -> Vec<Message>,
    messages: impl IntoIterator<Item = Message>,
    delay: Millis,
) -> PortResult<()> {
    let mut awaited: Vec<_> = messages.into_iter().collect();
    let sent = Instant::now();
    queues
        .send(awaited.iter().cloned().map(|message| Envelope { message, delay }).collect())
        .await?;
    while !awaited.is_empty() {
        assert!(sent.elapsed() < PATIENCE, "{} messages never came", awaited.len());
        for message in receive().await {
            assert!(sent.elapsed() >= Duration::from_millis(delay), "a message came early");
            let place = awaited.iter().position(|awaited| *awaited == message);
            assert!(
                place.map(|place| awaited.swap_remove(place)).is_some(),
                "a stray message came"
            );
        }
    }
    Ok(())
}

pub async fn every_message_arrives_unchanged_and_none_early(
    queues: &dyn Queues,
    mut receive: impl AsyncFnMut() -> Vec<Message>,
) -> PortResult<()> {
    queues.send(Vec::new()).await?;

    let many = (0..25).flat_map(|call| [outcome(call, json!(call)), dispatch(call)]);
    deliver(queues, &mut receive, many, 0).await?;

    // A queue that dropped repeats would swallow every re-send.
    let resend = Message::Signal { run: run(0), signal: Signal::Resend };
    deliver(queues, &mut receive, [resend.clone(), resend.clone()], 0).await?;
    deliver(queues, &mut receive, [resend.clone()], 0).await?;

    let odd = json!({"text": ODD_KEYS, "numbers": [u64::MAX, i64::MIN, 0.1, 1e300]});
    let huge = json!(Dice(1).letters(HUGE));
    deliver(queues, &mut receive, [outcome(1, odd), outcome(2, huge)], 0).await?;

    // Each would fit in a message, but ten would not fit in a batch.
    let bulky = (0..12).map(|call| outcome(call, json!(Dice(call).letters(200_000))));
    deliver(queues, &mut receive, bulky, 0).await?;

    deliver(queues, &mut receive, [resend, dispatch(1)], 1400).await
}
