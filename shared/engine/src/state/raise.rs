//! Higher limits that a person has given to budgets which were spent.

use std::collections::BTreeSet;

use convoke_calls::{Millis, RunId};
use convoke_plan::Budget;
use serde::{Deserialize, Serialize};

use crate::state::{Account, AccountId, Inheritance, Run, is_default};

/// It lowers no limit, and sets none where there was none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Raise {
    #[serde(skip_serializing_if = "is_default")]
    accounts: Vec<Account>,
    #[serde(skip_serializing_if = "is_default")]
    deadline: Option<Millis>,
    /// The runs whose own `time` lasts until `deadline`. Any other has only what it inherited moved.
    #[serde(skip_serializing_if = "is_default")]
    extended: BTreeSet<RunId>,
}

impl Raise {
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for account in &other.accounts {
            match self.accounts.iter_mut().find(|it| it.id == account.id) {
                Some(known) => known.budget = raised(known.budget, account.budget),
                None => self.accounts.push(account.clone()),
            }
        }
        self.deadline = self.deadline.max(other.deadline);
        self.extended.extend(&other.extended);
    }

    /// Adds the budget that `run` has had since `created`, and raises all that this is for.
    pub(super) fn apply_to(
        &self,
        inheritance: &mut Inheritance,
        run: RunId,
        own: Budget,
        created: Millis,
    ) {
        inheritance.deadline = at_least(inheritance.deadline, self.deadline);
        inheritance.add_budget(AccountId::Run(run), own, created);
        if self.extended.contains(&run) {
            inheritance.deadline = at_least(inheritance.deadline, self.deadline);
        }
        for account in &mut inheritance.accounts {
            if let Some(to) = self.accounts.iter().find(|it| it.id == account.id) {
                account.budget = raised(account.budget, to.budget);
            }
        }
    }
}

impl Run {
    /// Takes each lower limit on this run's calls to that of `to`, whose `time` counts from `now`.
    /// `line` is this run and those above it.
    pub fn raise_to(&self, to: Budget, now: Millis, line: &[RunId]) -> Raise {
        let higher = |Account { id, budget }: &Account| {
            let new = raised(*budget, to);
            (new != *budget).then(|| Account { id: id.clone(), budget: new })
        };
        let is_later = |at: &Millis| self.inheritance.deadline.is_some_and(|old| old < *at);
        let deadline = to.time.map(|time| now.saturating_add(time)).filter(is_later);
        Raise {
            accounts: self.inheritance.accounts.iter().filter_map(higher).collect(),
            deadline,
            extended: line.iter().copied().filter(|_| deadline.is_some()).collect(),
        }
    }
}

fn raised(budget: Budget, to: Budget) -> Budget {
    Budget {
        usd: at_least(budget.usd, to.usd),
        tokens: at_least(budget.tokens, to.tokens),
        model_calls: at_least(budget.model_calls, to.model_calls),
        ..budget
    }
}

fn at_least<T: PartialOrd>(limit: Option<T>, least: Option<T>) -> Option<T> {
    if limit.is_some() && least > limit { least } else { limit }
}
