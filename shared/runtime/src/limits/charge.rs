//! What a paid call costs, and who pays.

use convoke_calls::{Spent, Tokens, Unknown};
use convoke_engine::{Account, Millis, TaskId, Usage};
use convoke_plan::Payment;
use convoke_plan::models::Price;

use crate::stores::Cost;

/// What the run says of a paid call.
pub(crate) struct Payer {
    pub(super) task: TaskId,
    pub(super) payment: Payment,
    /// Innermost first.
    pub(super) accounts: Vec<Account>,
    pub(super) deadline: Option<Millis>,
}

impl Payer {
    pub fn has_accounts(&self) -> bool {
        !self.accounts.is_empty()
    }
}

pub(crate) struct Charge<'a> {
    pub(super) payer: &'a Payer,
    pub(super) tariff: Tariff,
}

pub(super) enum Tariff {
    ByToken { model: String, price: Option<Price> },
    ByCall { usd: f64 },
}

impl Charge<'_> {
    pub fn cost(&self, spent: Spent) -> Cost {
        let is_uncounted = self.model_calls() > 0 && spent == Spent::Unknown(Unknown::NoCount);
        Cost { usage: self.usage(spent), is_uncounted }
    }

    /// `None` if the call was never made.
    fn usage(&self, spent: Spent) -> Option<Usage> {
        let free = Usage { model_calls: self.model_calls(), ..Usage::default() };
        Some(match (&self.tariff, spent) {
            (_, Spent::NotCalled) => return None,
            (_, Spent::Unknown(Unknown::NoReply)) => free,
            (Tariff::ByCall { usd }, Spent::Known(_) | Spent::Unknown(Unknown::NoCount)) => {
                Usage { nanos: Usage::nanos_in(*usd), ..free }
            }
            (Tariff::ByToken { .. }, Spent::Unknown(Unknown::NoCount)) => {
                Usage { unpriced_calls: 1, ..free }
            }
            (Tariff::ByToken { price, .. }, Spent::Known(tokens)) => Usage {
                input_tokens: tokens.input,
                output_tokens: tokens.output,
                nanos: price.map_or(0, |price| Usage::nanos_in(cost(tokens, &price))),
                unpriced_calls: price.is_none().into(),
                ..free
            },
        })
    }

    pub(super) fn model_calls(&self) -> u64 {
        matches!(self.tariff, Tariff::ByToken { .. }).into()
    }
}

fn cost(tokens: Tokens, price: &Price) -> f64 {
    let price = price.rates_at(tokens.input);
    let plain = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write);
    let parts = [
        (plain, price.input),
        (tokens.cached, price.cached_input.unwrap_or(price.input)),
        (tokens.cache_write, price.cache_write.unwrap_or(price.input)),
        (tokens.output, price.output),
    ];
    parts.iter().map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum()
}
