//! The changes to a balance, as the ledger stores them.

use convoke_engine::{Millis, Usage};
use convoke_plan::Budget;
use serde::{Deserialize, Serialize};

use super::balance::{Admission, Balance};
use super::charge::{Holder, Quote};
use crate::stores::{Amendable, Change};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BalanceChange {
    Reserve(Reserve),
    Release(Holder),
    Settle(Holder, Usage),
    Set(Balance),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Reserve {
    pub holder: Holder,
    pub quote: Quote,
    pub budget: Budget,
    pub now: Millis,
}

impl Amendable for Balance {
    type Change = BalanceChange;
}

impl From<Reserve> for BalanceChange {
    fn from(reserve: Reserve) -> Self {
        Self::Reserve(reserve)
    }
}

impl Change<Balance> for Reserve {
    type Answer = Admission;

    fn apply(&self, balance: &mut Balance) -> Admission {
        balance.reserve(&self.holder, self.quote, &self.budget, self.now)
    }
}

impl Change<Balance> for BalanceChange {
    type Answer = ();

    fn apply(&self, balance: &mut Balance) {
        match self {
            Self::Reserve(reserve) => _ = reserve.apply(balance),
            Self::Release(holder) => _ = balance.release(holder),
            Self::Settle(holder, usage) => balance.settle(holder, *usage),
            Self::Set(to) => balance.clone_from(to),
        }
    }
}
