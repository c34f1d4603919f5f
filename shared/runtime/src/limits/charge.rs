//! What a paid call costs, and who pays.

use convoke_calls::model::ModelCall;
use convoke_calls::{BudgetLevel, Spent, Tokens, Unknown};
use convoke_engine::{Account, Millis, TaskId, Usage};
use convoke_plan::Payment;
use convoke_plan::models::Price;
use serde::{Deserialize, Serialize};

/// What the run says of a paid call.
pub(crate) struct Payer {
    pub(super) holder: Holder,
    pub(super) payment: Payment,
    /// Innermost first, each with the key of its document.
    pub(super) accounts: Vec<(Account, String)>,
    pub(super) deadline: Option<Millis>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Holder {
    pub(super) task: TaskId,
    /// What its reservations are kept under.
    pub(super) key: String,
}

impl Payer {
    pub fn has_accounts(&self) -> bool {
        !self.accounts.is_empty()
    }

    pub fn limits_output(&self) -> bool {
        self.accounts.iter().any(|(it, _)| it.budget.tokens.is_some() || it.budget.usd.is_some())
    }

    /// The level of `accounts[place]`.
    pub(super) fn level(&self, place: usize) -> BudgetLevel {
        let set_by_runs = self.accounts[place..].iter().filter(|(it, _)| it.id.run().is_some());
        set_by_runs.count().try_into().unwrap_or(BudgetLevel::MAX)
    }
}

/// The most that a call can use. Only its output can be lowered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub(super) fixed: Usage,
    pub output: u64,
    pub(super) nanos_per_output: u64,
}

impl Quote {
    pub fn most(&self) -> Usage {
        let nanos = self.output.saturating_mul(self.nanos_per_output);
        self.fixed.plus(Usage { output_tokens: self.output, nanos, ..Usage::default() })
    }

    pub(super) fn within_tokens(self, left: u64) -> Self {
        Self { output: self.output.min(left.saturating_sub(self.fixed.tokens())), ..self }
    }

    pub(super) fn within_nanos(self, left: u64) -> Self {
        let most = left.saturating_sub(self.fixed.nanos).checked_div(self.nanos_per_output);
        Self { output: self.output.min(most.unwrap_or(u64::MAX)), ..self }
    }
}

pub(crate) enum Tariff {
    ByToken { model: String, price: Option<Price> },
    ByCall { usd: f64 },
}

impl Tariff {
    /// `call` is the model's, for a tariff by the token.
    pub fn quote(&self, call: Option<&ModelCall>) -> Quote {
        let (Self::ByToken { price, .. }, Some(ModelCall { prompt, .. })) = (self, call) else {
            return Quote { fixed: self.counted(Tokens::default()), ..Quote::default() };
        };
        let input = prompt.most_input_tokens();
        let uncached = self.counted(Tokens { input, ..Tokens::default() });
        let cached = self.counted(Tokens { input, cache_write: input, ..Tokens::default() });
        let per_output = price.map_or(0.0, |price| price.rates_at(input).output);
        Quote {
            fixed: if cached.nanos > uncached.nanos { cached } else { uncached },
            output: prompt.tuning.limit(),
            nanos_per_output: (per_output * 1000.0).ceil() as u64,
        }
    }

    /// `None` if the call was never made. `most` is what it reserved.
    pub fn usage(&self, spent: Spent, most: impl FnOnce() -> Usage) -> Option<Usage> {
        let estimated = |most: Usage| Usage { estimated_nanos: most.nanos, ..most };
        Some(match (self, spent) {
            (_, Spent::NotCalled) => return None,
            (_, Spent::Refused) => Usage::default(),
            (_, Spent::Unknown(Unknown::NoReply)) => {
                Usage { calls_in_doubt: 1, ..estimated(most()) }
            }
            (Self::ByToken { .. }, Spent::Unknown(Unknown::NoCount)) => estimated(most()),
            (Self::ByCall { .. }, Spent::Unknown(Unknown::NoCount)) => {
                self.counted(Tokens::default())
            }
            (_, Spent::Known(tokens)) => self.counted(tokens),
        })
    }

    fn counted(&self, tokens: Tokens) -> Usage {
        match self {
            Self::ByCall { usd } => Usage { nanos: Usage::nanos_in(*usd), ..Usage::default() },
            Self::ByToken { price, .. } => Usage {
                model_calls: 1,
                input_tokens: tokens.input,
                output_tokens: tokens.output,
                nanos: price.map_or(0, |price| Usage::nanos_in(cost(tokens, &price))),
                unpriced_calls: price.is_none().into(),
                ..Usage::default()
            },
        }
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
