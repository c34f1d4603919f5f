//! Budgets, which span runs. A paid call reserves its greatest cost in every account above it, and is then charged.

use std::sync::Arc;

use convoke_calls::{BudgetLevel, Request};
use convoke_engine::{
    Account, AccountId, CallNo, Cause, DAY, Failure, Namespace, Run, TaskNo, Usage,
};
use convoke_plan::models::Price;
use convoke_plan::{Budget, Payment, Plan};

use super::balance::{Admission, Balance};
use super::balance_changes::{BalanceChange, Reserve};
use super::charge::{Holder, Payer, Quote, Tariff};
use crate::base::{Clock, Error, hash};
use crate::config::Settings;
use crate::ports::Executor;
use crate::stores::BusyLedger;

fn unpriced(model: &str) -> String {
    format!(
        "a budget in money cannot be kept for {model}, which has no price: \
         add [prices.\"{model}\"] to convoke.toml"
    )
}

fn key(account: &AccountId) -> String {
    format!("budget/{}", hash(account.stored_name().as_bytes()))
}

/// What a call holds in its budgets.
pub(crate) struct Reserved {
    pub quote: Quote,
    /// The budget that lowered its output limit.
    pub curbed_by: Option<BudgetLevel>,
}

#[derive(Clone)]
pub struct Budgets {
    ledger: Arc<BusyLedger>,
    executor: Arc<dyn Executor>,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Budgets {
    pub(crate) fn new(
        ledger: Arc<BusyLedger>,
        executor: Arc<dyn Executor>,
        settings: Arc<Settings>,
        clock: Clock,
    ) -> Self {
        Self { ledger, executor, settings, clock }
    }

    /// `None` if the task's kind is free.
    pub(crate) fn payer(&self, run: &Run, task: TaskNo, call: CallNo) -> Option<Payer> {
        let since = run.calls.get(&call)?.since;
        let payment =
            Some(run.tasks[task].kind().traits().payment).filter(|it| *it != Payment::Free)?;
        let for_undo = run.tasks[task].is_in_undo.then(|| run.inheritance.clone().for_undo());
        let inheritance = for_undo.as_ref().unwrap_or(&run.inheritance);
        let daily = self.daily_cap(run.namespace()).map(|budget| Account {
            id: AccountId::Daily { namespace: run.namespace().clone(), day: since / DAY },
            budget: if inheritance.is_in_undo { Budget::default() } else { budget },
        });
        let accounts = inheritance.accounts.iter().rev().chain(&daily);
        let accounts = Vec::from_iter(accounts.map(|account| (account.clone(), key(&account.id))));
        let task = run.task_id(task);
        let key = if accounts.is_empty() { String::new() } else { format!("{task}#{call}") };
        Some(Payer {
            holder: Holder { task, key },
            payment,
            accounts,
            deadline: inheritance.deadline,
        })
    }

    /// Prices the request as it is sent: with its secrets filled in, and in its namespace. `None`
    /// if it has no price and uses no tokens.
    pub(crate) fn tariff(&self, payer: &Payer, request: &Request) -> Option<Tariff> {
        Some(match payer.payment {
            Payment::Free => return None,
            Payment::ByCall => Tariff::ByCall { usd: self.executor.connection_price(request)? },
            Payment::ByToken => {
                let model = request.call.model().unwrap_or_default();
                Tariff::ByToken { price: Price::of(&model, &self.settings.config.prices), model }
            }
        })
    }

    pub fn daily_cap(&self, namespace: &Namespace) -> Option<Budget> {
        let cap = self.settings.config.namespaces.get(namespace)?;
        let (usd, tokens, model_calls) = (cap.daily_usd, cap.daily_tokens, cap.daily_model_calls);
        Some(Budget { usd, tokens, model_calls, time: None })
    }

    /// Refuses to start a run whose own models could never be called. Its children's models, and
    /// models named by references, are checked at each call.
    pub fn check_prices(&self, plan: &Plan, namespace: &Namespace) -> Result<(), Error> {
        let is_capped = self.daily_cap(namespace).is_some_and(|cap| cap.usd.is_some());
        if plan.rules.budget.usd.is_none() && !is_capped {
            return Ok(());
        }
        let mut models = plan.model_uses(&self.settings.models).flat_map(|it| it.models);
        match models.find(|model| Price::of(model, &self.settings.config.prices).is_none()) {
            Some(model) => Err(Error::Invalid(unpriced(&model))),
            None => Ok(()),
        }
    }

    /// Refuses a call that no amount could be reserved for.
    pub(crate) fn check(&self, payer: &Payer, tariff: &Tariff) -> Result<(), Failure> {
        if let Tariff::ByToken { model, price: None } = tariff
            && payer.accounts.iter().any(|(account, _)| account.budget.usd.is_some())
        {
            return Err(Failure::terminal(unpriced(model)));
        }
        if payer.deadline.is_some_and(|deadline| self.clock.now() >= deadline) {
            return Err(Cause::BudgetExceeded.failure("the budget's `time` is up"));
        }
        Ok(())
    }

    /// Reserves in every account, or in none. The failure says why the call cannot be sent now.
    pub(crate) async fn reserve(
        &self,
        payer: &Payer,
        mut quote: Quote,
    ) -> Result<Result<Reserved, Failure>, Error> {
        let (now, mut curbed_by) = (self.clock.now(), None);
        for (entered, (Account { id, budget }, key)) in payer.accounts.iter().enumerate() {
            let reserve = Reserve { holder: payer.holder.clone(), quote, budget: *budget, now };
            let failure = match self.ledger.change(key, reserve).await? {
                Admission::Reserved(fitted) if fitted == quote => continue,
                Admission::Reserved(fitted) => {
                    (quote, curbed_by) = (fitted, Some(payer.level(entered)));
                    continue;
                }
                Admission::Wait(why) => Failure::deferred(&format!("{id} {why}")),
                Admission::Refused(why) => {
                    Failure::over_budget(payer.level(entered), &format!("{id} {why}"))
                }
            };
            self.change_all(
                &payer.accounts[..entered],
                BalanceChange::Release(payer.holder.clone()),
            )
            .await?;
            return Ok(Err(failure));
        }
        Ok(Ok(Reserved { quote, curbed_by }))
    }

    /// What a worker that crashed had reserved. It is zero if that worker had not come so far, and `None`
    /// if the call has no budget.
    pub(crate) async fn reservation(&self, payer: &Payer) -> Result<Option<Usage>, Error> {
        let Some((outermost, _)) = payer.accounts.last() else { return Ok(None) };
        Ok(Some(self.balance(&outermost.id).await?.reservation(&payer.holder).unwrap_or_default()))
    }

    /// Charges what the call used, and gives the rest of its reservation back.
    pub(crate) async fn settle(&self, payer: &Payer, usage: Option<Usage>) -> Result<(), Error> {
        let settle = BalanceChange::Settle(payer.holder.clone(), usage.unwrap_or_default());
        self.change_all(&payer.accounts, settle).await
    }

    async fn change_all(
        &self,
        accounts: &[(Account, String)],
        change: BalanceChange,
    ) -> Result<(), Error> {
        for (_, key) in accounts {
            self.ledger.change(key, change.clone()).await?;
        }
        Ok(())
    }

    pub async fn balance(&self, account: &AccountId) -> Result<Balance, Error> {
        self.ledger.read(&key(account)).await
    }

    /// For accounts that no run is under any more.
    pub async fn close(&self, accounts: &[AccountId]) -> Result<(), Error> {
        for account in accounts {
            self.ledger.delete(&key(account)).await?;
        }
        Ok(())
    }

    pub async fn set_balance(&self, account: &AccountId, to: &Balance) -> Result<(), Error> {
        self.ledger.change(&key(account), BalanceChange::Set(to.clone())).await
    }
}
