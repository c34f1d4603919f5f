//! Budgets, which span runs. Every account above a paid call must admit it, and is then charged.

use std::sync::Arc;

use convoke_calls::Request;
use convoke_engine::{Account, AccountId, Cause, Failure, Millis, Namespace, Run, TaskNo};
use convoke_plan::models::Price;
use convoke_plan::{Budget, Payment, Plan};

use super::balance::Balance;
use super::charge::{Charge, Payer, Tariff};
use crate::base::{Clock, Error, hash};
use crate::config::Settings;
use crate::ports::Executor;
use crate::stores::{Cost, Ledger};

const DAY: Millis = 24 * 3_600_000;

fn unpriced(model: &str) -> String {
    format!(
        "a budget in money cannot be kept for {model}, which has no price: \
         add [prices.\"{model}\"] to convoke.toml"
    )
}

fn key(account: &AccountId) -> String {
    format!("budget/{}", hash(account.stored_name().as_bytes()))
}

#[derive(Clone)]
pub struct Budgets {
    ledger: Arc<Ledger>,
    executor: Arc<dyn Executor>,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Budgets {
    pub(crate) fn new(
        ledger: Arc<Ledger>,
        executor: Arc<dyn Executor>,
        settings: Arc<Settings>,
        clock: Clock,
    ) -> Self {
        Self { ledger, executor, settings, clock }
    }

    /// `None` if the task's kind is free. `since` is when its call was decided on.
    pub(crate) fn payer(&self, run: &Run, task: TaskNo, since: Millis) -> Option<Payer> {
        let payment =
            Some(run.tasks[task].kind().traits().payment).filter(|it| *it != Payment::Free)?;
        let daily = self.daily_cap(run.namespace()).map(|budget| Account {
            id: AccountId::Daily { namespace: run.namespace().clone(), day: since / DAY },
            budget,
        });
        let accounts = run.inheritance.accounts.iter().rev().cloned().chain(daily).collect();
        Some(Payer {
            task: run.task_id(task),
            payment,
            accounts,
            deadline: run.inheritance.deadline,
        })
    }

    /// Prices the request as it is sent: with its secrets filled in, and in its namespace. `None`
    /// if it has no price and uses no tokens.
    pub(crate) fn charge<'a>(
        &self,
        payer: &'a Payer,
        request: Option<&Request>,
    ) -> Option<Charge<'a>> {
        let tariff = match payer.payment {
            Payment::Free => return None,
            Payment::ByCall => Tariff::ByCall { usd: self.executor.connection_price(request?)? },
            Payment::ByToken => {
                let model = request.and_then(|request| request.call.model()).unwrap_or_default();
                Tariff::ByToken { price: Price::of(&model, &self.settings.config.prices), model }
            }
        };
        Some(Charge { payer, tariff })
    }

    fn daily_cap(&self, namespace: &Namespace) -> Option<Budget> {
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

    /// Asks every account to admit the call. If one refuses, gives the failure to report instead.
    pub(crate) async fn open(&self, charge: &Charge<'_>) -> Result<Option<Failure>, Error> {
        let Payer { task, accounts, deadline, .. } = charge.payer;
        if let Tariff::ByToken { model, price: None } = &charge.tariff
            && accounts.iter().any(|account| account.budget.usd.is_some())
        {
            return Ok(Some(Failure::terminal(unpriced(model))));
        }
        if deadline.is_some_and(|deadline| self.clock.now() >= deadline) {
            return Ok(Some(Cause::BudgetExceeded.failure("the budget's `time` is up")));
        }
        for (entered, Account { id, budget }) in accounts.iter().enumerate() {
            let enter = |balance: &mut Balance| balance.enter(*task, charge.model_calls(), budget);
            if let Some(why) = self.ledger.revise(&key(id), enter).await? {
                self.leave(charge, &accounts[..entered]).await?;
                return Ok(Some(Cause::BudgetExceeded.failure(&format!("{id} {why}"))));
            }
        }
        Ok(None)
    }

    /// Undoes `open`, for a call that turned out not to be made.
    pub(crate) async fn withdraw(&self, charge: &Charge<'_>) -> Result<(), Error> {
        self.leave(charge, &charge.payer.accounts).await
    }

    async fn leave(&self, charge: &Charge<'_>, accounts: &[Account]) -> Result<(), Error> {
        let leave = |balance: &mut Balance| balance.leave(charge.payer.task, charge.model_calls());
        self.revise_all(accounts, leave).await
    }

    pub(crate) async fn settle(&self, payer: &Payer, cost: Cost) -> Result<(), Error> {
        self.revise_all(&payer.accounts, |balance| balance.settle(payer.task, cost)).await
    }

    async fn revise_all(
        &self,
        accounts: &[Account],
        change: impl Fn(&mut Balance),
    ) -> Result<(), Error> {
        for account in accounts {
            self.ledger.revise(&key(&account.id), &change).await?;
        }
        Ok(())
    }

    pub async fn balance(&self, account: &AccountId) -> Result<Balance, Error> {
        self.ledger.revise(&key(account), |balance: &mut Balance| balance.clone()).await
    }

    pub async fn set_balance(&self, account: &AccountId, to: &Balance) -> Result<(), Error> {
        self.ledger.revise(&key(account), |balance: &mut Balance| balance.clone_from(to)).await
    }
}
