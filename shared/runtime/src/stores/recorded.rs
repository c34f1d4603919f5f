//! A call's reply, as its claim and an export hold it.

use convoke_calls::{Cause, Failure, Outcome, Reply, Spent, Tokens, Unknown};
use convoke_engine::Usage;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Error, decode};

/// A reply that has been priced, so that collecting it needs no secret and no price.
#[derive(Serialize, Deserialize)]
pub struct PricedReply<O = Outcome> {
    pub outcome: O,
    /// `None` if the call was free, or was never made.
    pub usage: Option<Usage>,
}

impl PricedReply {
    /// For a call that a crash cut off. The worker that reads it gives it its price.
    pub fn unpriced_doubt() -> Self {
        Self { outcome: Failure::interrupted().into(), usage: None }
    }

    pub(crate) fn is_unpriced_doubt(&self) -> bool {
        self.usage.is_none() && self.outcome == Failure::interrupted().into()
    }
}

pub enum RecordedReply {
    Priced(PricedReply),
    /// From beside commits of format 1.
    Unpriced(Reply),
}

impl RecordedReply {
    /// `what` names it in an error.
    pub fn read(what: &str, body: &[u8]) -> Result<Self, Error> {
        let unpriced = || decode(what, body).map(upgrade_format_1).map(Self::Unpriced);
        decode(what, body).map(Self::Priced).or_else(|error| unpriced().map_err(|_| error))
    }
}

/// With commit format 1, only the outcome was recorded, and its output held the token counts.
fn upgrade_format_1(outcome: Outcome) -> Reply {
    let spent = |output: Option<&Value>, was_taken| {
        let uncounted = if was_taken { Spent::Unknown(Unknown::NoCount) } else { Spent::Refused };
        output.and_then(tokens_in).map_or(uncounted, Spent::Known)
    };
    let spent = match &outcome {
        Outcome::Completed(output) | Outcome::Working { output, .. } => spent(Some(output), true),
        Outcome::Failed(Failure {
            cause: None | Some(Cause::Killed), output, confirmed, ..
        }) => spent(output.as_ref(), *confirmed),
        Outcome::Failed(_) | Outcome::Unchanged => Spent::NotCalled,
    };
    Reply { outcome, spent }
}

fn tokens_in(output: &Value) -> Option<Tokens> {
    let usage = &output["usage"];
    Some(Tokens {
        input: usage["input_tokens"].as_u64().or(output["promptTokens"].as_u64())?,
        cached: usage["cached_input_tokens"].as_u64().unwrap_or(0),
        cache_write: usage["cache_write_tokens"].as_u64().unwrap_or(0),
        output: usage["output_tokens"].as_u64().or(output["completionTokens"].as_u64())?,
        reasoning: 0,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_outcome_that_was_recorded_alone_still_says_what_it_spent() {
        let spent = |it: Value| match RecordedReply::read("it", it.to_string().as_bytes()).unwrap()
        {
            RecordedReply::Unpriced(reply) => reply.spent,
            RecordedReply::Priced(_) => panic!("it has no cost"),
        };
        let usage = json!({ "input_tokens": 9, "cached_input_tokens": 4, "output_tokens": 2 });
        let tokens = Tokens { input: 9, output: 2, ..Tokens::default() };
        let failed =
            |cause| json!({ "failed": { "status": "FAILED", "reason": "", "cause": cause } });
        for (recorded, expected) in [
            (
                json!({ "completed": { "usage": usage } }),
                Spent::Known(Tokens { cached: 4, ..tokens }),
            ),
            (
                json!({ "completed": { "promptTokens": 9, "completionTokens": 2 } }),
                Spent::Known(tokens),
            ),
            (json!({ "completed": { "content": "Hi" } }), Spent::Unknown(Unknown::NoCount)),
            (failed(Value::Null), Spent::Refused),
            (failed(json!("budget_exceeded")), Spent::NotCalled),
            (json!("unchanged"), Spent::NotCalled),
        ] {
            assert_eq!(spent(recorded), expected);
        }
    }
}
