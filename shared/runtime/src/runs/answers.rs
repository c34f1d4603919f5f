//! A caller's answer to a run's question.

use convoke_a2a::{Dialect, Message};
use convoke_engine::{Decision, Refusal};
use serde_json::Value;

use crate::views::{Sight, a2a};

/// Answers the open question with `output`, once for each `key`, and adds both to the run's history.
/// False if nothing is asked.
pub fn give_answer(
    decision: &mut Decision,
    key: &str,
    output: Value,
    message: &Message,
    sight: Sight,
) -> Result<bool, Refusal> {
    let question = a2a::question(decision.run(), sight).filter(|_| !decision.run().has_taken(key));
    let is_taken = decision.reply(key, output, false)?;
    if let Some(question) = question.filter(|_| is_taken) {
        record_message(decision, question);
        record_message(decision, message.clone());
    }
    Ok(is_taken)
}

pub fn record_message(decision: &mut Decision, message: Message) {
    let written = a2a::within(decision.run(), message).to_json(Dialect::V1);
    decision.record_message(written.into());
}
