//! What one budget has used, and what its calls in flight may still use.

use std::collections::{BTreeMap, BTreeSet};

use convoke_engine::{Millis, Usage};
use convoke_plan::Budget;
use serde::{Deserialize, Serialize};

use super::HOLD_LIFE;
use super::charge::{Holder, Quote};

/// OpenAI refuses a lower output limit, and no answer would fit in one.
const LEAST_OUTPUT: u64 = 16;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    model_calls: u64,
    tokens: u64,
    nanos: u64,
    /// By call, which makes reserving and settling idempotent.
    reserved: BTreeMap<String, Reservation>,
    /// The sum of `reserved`.
    held: Usage,
    /// The attempts that release 0.1.0 let in and had not charged. They are in `model_calls` already.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    open: BTreeSet<String>,
}

/// It is stored as a list, since a wide fan-out writes thousands with each change.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "[u64; 6]", into = "[u64; 6]")]
struct Reservation {
    most: Usage,
    /// After this nobody waits for it, although it still counts.
    until: Millis,
}

impl From<Reservation> for [u64; 6] {
    fn from(Reservation { most, until }: Reservation) -> Self {
        [
            until,
            most.model_calls,
            most.input_tokens,
            most.output_tokens,
            most.nanos,
            most.unpriced_calls,
        ]
    }
}

impl From<[u64; 6]> for Reservation {
    fn from(
        [until, model_calls, input_tokens, output_tokens, nanos, unpriced_calls]: [u64; 6],
    ) -> Self {
        let most = Usage {
            model_calls,
            input_tokens,
            output_tokens,
            nanos,
            unpriced_calls,
            ..Usage::default()
        };
        Self { most, until }
    }
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    /// With its output limit lowered, if need be.
    Reserved(Quote),
    /// Calls in flight hold what it needs, and may give it back.
    Wait(String),
    Refused(String),
}

impl Balance {
    pub(super) fn reserve(
        &mut self,
        holder: &Holder,
        quote: Quote,
        budget: &Budget,
        now: Millis,
    ) -> Admission {
        self.release(holder);
        if self.take_open(holder) {
            self.model_calls = self.model_calls.saturating_sub(quote.most().model_calls);
        }
        let held = self.held;
        let may_get_more = self.reserved.values().any(|it| it.until > now);
        match self.fit(quote, budget, held) {
            Ok(fitted) if fitted == quote || !may_get_more => {
                let reservation = Reservation { most: fitted.most(), until: now + HOLD_LIFE };
                self.held = held.plus(reservation.most);
                self.reserved.insert(holder.key.clone(), reservation);
                Admission::Reserved(fitted)
            }
            _ => {
                match self.fit(quote, budget, if may_get_more { Usage::default() } else { held }) {
                    Ok(_) => Admission::Wait(
                        "has the rest of its budget reserved for other calls".into(),
                    ),
                    Err(why) => Admission::Refused(why),
                }
            }
        }
    }

    fn take_open(&mut self, holder: &Holder) -> bool {
        !self.open.is_empty() && self.open.remove(&holder.task.to_string())
    }

    /// False if it held nothing.
    pub(super) fn release(&mut self, holder: &Holder) -> bool {
        let reservation = self.reserved.remove(&holder.key);
        reservation.map(|it| self.held = self.held.minus(it.most)).is_some()
    }

    pub(super) fn reservation(&self, holder: &Holder) -> Option<Usage> {
        self.reserved.get(&holder.key).map(|it| it.most)
    }

    pub(super) fn settle(&mut self, holder: &Holder, mut usage: Usage) {
        // It had reserved nothing when it was priced. A worker that had only stalled may have done so since.
        if usage == Usage::doubt() {
            usage = self.reservation(holder).unwrap_or(usage);
        }
        let is_counted = self.take_open(holder);
        if self.release(holder) || is_counted {
            self.model_calls += if is_counted { 0 } else { usage.model_calls };
            self.tokens = self.tokens.saturating_add(usage.tokens());
            self.nanos = self.nanos.saturating_add(usage.nanos);
        }
    }

    /// The call as it fits beside what is spent and what is `held`, or else why it does not.
    fn fit(&self, mut quote: Quote, budget: &Budget, held: Usage) -> Result<Quote, String> {
        let least = Quote { output: quote.output.min(LEAST_OUTPUT), ..quote }.most();
        if let Some(most) = budget.model_calls
            && self.model_calls + held.model_calls + least.model_calls > most
        {
            return Err(format!("has made its {most} model calls"));
        }
        if let Some(most) = budget.tokens {
            let left = most.saturating_sub(self.tokens).saturating_sub(held.tokens());
            if least.tokens() > left {
                let needed = least.tokens();
                return Err(format!(
                    "has {left} of its {most} tokens left, and the call may take {needed}"
                ));
            }
            quote = quote.within_tokens(left);
        }
        if let Some(most) = budget.usd {
            let nanos = Usage::nanos_in(most).saturating_sub(self.nanos).saturating_sub(held.nanos);
            if least.nanos > nanos {
                let (left, needed) = (Usage { nanos, ..least }.usd(), least.usd());
                return Err(format!(
                    "has ${left} of its ${most} left, and the call may cost ${needed}"
                ));
            }
            quote = quote.within_nanos(nanos);
        }
        Ok(quote)
    }
}

#[cfg(test)]
mod tests {
    use convoke_engine::{RunId, TaskId};
    use serde_json::json;

    use super::*;

    /// 100 tokens in, and up to 1,000 out at a microdollar each.
    fn quote(output: u64) -> Quote {
        let fixed = Usage { model_calls: 1, input_tokens: 100, ..Usage::default() };
        Quote { fixed, output, nanos_per_output: 1000 }
    }

    fn holder(call: u64) -> Holder {
        Holder { task: TaskId { run: RunId::derive(&["run"]), task: 0 }, key: call.to_string() }
    }

    #[test]
    fn a_call_that_does_not_fit_waits_then_is_curbed_and_then_is_refused() {
        let tokens = Budget { tokens: Some(1700), ..Budget::default() };
        for budget in [tokens, Budget { usd: Some(0.0015), ..Budget::default() }] {
            let mut balance = Balance::default();
            let mut reserve = |call| balance.reserve(&holder(call), quote(1000), &budget, 0);
            assert_eq!([reserve(1), reserve(1)], [1000, 1000].map(quote).map(Admission::Reserved));
            assert!(matches!(reserve(2), Admission::Wait(_)));
            (0..2).for_each(|_| balance.settle(&holder(1), quote(900).most()));
            let curbed = balance.reserve(&holder(2), quote(1000), &budget, 0);
            assert_eq!(curbed, Admission::Reserved(quote(600)));
            balance.settle(&holder(2), quote(590).most());
            assert!(matches!(
                balance.reserve(&holder(3), quote(1000), &budget, 0),
                Admission::Refused(_)
            ));
        }
    }

    #[test]
    fn a_refusal_gives_its_call_back_and_an_old_reservation_is_not_waited_for() {
        let (mut balance, budget) =
            (Balance::default(), Budget { model_calls: Some(1), ..Budget::default() });
        balance.reserve(&holder(1), quote(1), &budget, 0);
        assert!(matches!(balance.reserve(&holder(2), quote(1), &budget, 0), Admission::Wait(_)));
        balance.settle(&holder(1), Usage::default());
        assert_eq!(
            balance.reserve(&holder(2), quote(1), &budget, 0),
            Admission::Reserved(quote(1))
        );
        assert!(matches!(
            balance.reserve(&holder(3), quote(1), &budget, HOLD_LIFE),
            Admission::Refused(_)
        ));
    }

    #[test]
    fn what_a_stalled_worker_reserves_after_its_call_was_priced_is_charged() {
        let mut balance = Balance::default();
        balance.reserve(&holder(1), quote(5), &Budget::default(), 0);
        balance.settle(&holder(1), Usage::doubt());
        assert_eq!((balance.model_calls, balance.tokens, balance.held), (1, 105, Usage::default()));
    }

    #[test]
    fn a_call_that_the_first_release_let_in_is_counted_once() {
        let stored =
            json!({ "model_calls": 1, "is_unknown": false, "open": [holder(1).task.to_string()] });
        let mut answered: Balance = serde_json::from_value(stored).unwrap();
        let mut repeated = answered.clone();
        repeated.reserve(
            &holder(1),
            quote(5),
            &Budget { model_calls: Some(1), ..Budget::default() },
            0,
        );
        for balance in [&mut answered, &mut repeated] {
            balance.settle(&holder(1), quote(5).most());
            assert_eq!((balance.model_calls, balance.tokens), (1, 105));
        }
    }
}
