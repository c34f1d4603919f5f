//! Budgets, which span runs. A paid call is let in by every account above it, and then charged to them.

use std::collections::BTreeSet;
use std::sync::Arc;

use convoke_engine::{Cause, Failure, Millis, Outcome, Run, TaskId, Usage};
use convoke_plan::{Budget, Plan};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Clock, Error, hash};
use crate::config::{Price, Settings, price_of};
use crate::ports::Executor;
use crate::stores::Ledger;

const DAY: Millis = 24 * 3_600_000;

/// What a paid call is charged for, and to whom.
pub(crate) struct Charge {
    task: TaskId,
    meter: Meter,
    /// Each with the words that name it, innermost first.
    accounts: Vec<(String, Budget)>,
    deadline: Option<Millis>,
}

enum Meter {
    Model { name: String, price: Option<Price> },
    Agent { usd: f64 },
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Balance {
    /// Counted as they start, so that racing calls cannot pass the limit.
    model_calls: u64,
    tokens: u64,
    nanos: u64,
    /// A reply came with no count of its tokens.
    is_unknown: bool,
    /// The attempts that were let in and are yet to be charged, which makes both safe to repeat.
    open: BTreeSet<String>,
}

impl Balance {
    /// A call that was cut off has been counted, and is not turned away by its own count.
    fn exhaustion(&self, budget: &Budget, is_counted: bool) -> Option<String> {
        let calls = budget.model_calls.filter(|&most| !is_counted && self.model_calls >= most);
        let tokens = budget.tokens.filter(|&most| self.tokens >= most);
        let usd = budget.usd.filter(|&most| self.nanos >= Usage::nanos_in(most));
        let is_blind = self.is_unknown && (budget.tokens.is_some() || budget.usd.is_some());
        (calls.map(|most| format!("has made its {most} model calls")))
            .or(tokens.map(|most| format!("has used its {most} tokens")))
            .or(usd.map(|most| format!("has spent its ${most}")))
            .or(is_blind
                .then(|| "cannot be kept to its budget, as a model reported no usage".into()))
    }
}

impl Charge {
    /// `None` if the call was never made.
    pub fn usage(&self, outcome: &Outcome) -> Option<Usage> {
        let (output, is_taken) = match outcome {
            Outcome::Completed(output) | Outcome::Working { output, .. } => (Some(output), true),
            Outcome::Failed(Failure {
                cause: None | Some(Cause::Killed),
                output,
                confirmed,
                ..
            }) => (output.as_ref(), *confirmed),
            Outcome::Failed(_) | Outcome::Unchanged => return None,
        };
        Some(match (&self.meter, output.and_then(Tokens::read)) {
            (Meter::Agent { usd }, _) => Usage {
                nanos: if is_taken { Usage::nanos_in(*usd) } else { 0 },
                ..Usage::default()
            },
            (Meter::Model { price, .. }, Some(tokens)) => Usage {
                model_calls: 1,
                input_tokens: tokens.input,
                output_tokens: tokens.output,
                nanos: price.map_or(0, |price| Usage::nanos_in(tokens.cost(&price))),
                unpriced_calls: price.is_none().into(),
            },
            (Meter::Model { .. }, None) => {
                Usage { model_calls: 1, unpriced_calls: is_taken.into(), ..Usage::default() }
            }
        })
    }

    pub fn has_accounts(&self) -> bool {
        !self.accounts.is_empty()
    }

    fn is_model(&self) -> bool {
        matches!(self.meter, Meter::Model { .. })
    }
}

struct Tokens {
    /// Those read from the cache and written to it included.
    input: u64,
    cached: u64,
    cache_write: u64,
    output: u64,
}

impl Tokens {
    /// From the output of a flow's model call, or of Conductor's.
    fn read(output: &Value) -> Option<Self> {
        let usage = &output["usage"];
        Some(Self {
            input: usage["input_tokens"].as_u64().or(output["promptTokens"].as_u64())?,
            cached: usage["cached_input_tokens"].as_u64().unwrap_or(0),
            cache_write: usage["cache_write_tokens"].as_u64().unwrap_or(0),
            output: usage["output_tokens"].as_u64().or(output["completionTokens"].as_u64())?,
        })
    }

    fn cost(&self, price: &Price) -> f64 {
        let plain = self.input.saturating_sub(self.cached).saturating_sub(self.cache_write);
        let parts = [
            (plain, price.input),
            (self.cached, price.cached_input.unwrap_or(price.input)),
            (self.cache_write, price.cache_write.unwrap_or(price.input)),
            (self.output, price.output),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate / 1e6).sum()
    }
}

fn unpriced(model: &str) -> String {
    format!(
        "a budget in money cannot be kept for {model}, which has no price: \
         add [prices.\"{model}\"] to convoke.toml"
    )
}

fn key(account: &str) -> String {
    format!("budget/{}", hash(account.as_bytes()))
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

    /// `None` if the task's call is free. `since` is when the call was decided on.
    pub(crate) fn charge_of(&self, run: &Run, id: TaskId, since: Millis) -> Option<Charge> {
        let task = &run.tasks[id.task];
        let meter = match task.model() {
            Some(name) => {
                Meter::Model { price: price_of(&self.settings.config.prices, &name), name }
            }
            None if task.delegation.as_ref().is_some_and(|it| !it.is_local) => {
                Meter::Agent { usd: self.executor.agent_price(&task.spec.input)? }
            }
            None => return None,
        };
        let own = run.mandate.accounts.iter().rev().map(|it| (it.holder.clone(), it.budget));
        let daily = self.daily_cap(&run.mandate.context).map(|(namespace, budget)| {
            (
                format!("the namespace {namespace}, on day {} of the Unix epoch,", since / DAY),
                budget,
            )
        });
        let accounts = own.chain(daily).collect();
        Some(Charge { task: id, meter, accounts, deadline: run.mandate.deadline })
    }

    fn daily_cap<'c>(&self, context: &'c Value) -> Option<(&'c str, Budget)> {
        let name = context["namespace"].as_str()?;
        let cap = self.settings.config.namespaces.get(name)?;
        let (usd, tokens, model_calls) = (cap.daily_usd, cap.daily_tokens, cap.daily_model_calls);
        Some((name, Budget { usd, tokens, model_calls, time: None }))
    }

    /// Refuses a start whose own models could never be called. Those of its children, and those
    /// that references name, are checked at each call.
    pub fn check_prices(&self, plan: &Plan, context: &Value) -> Result<(), Error> {
        let is_capped = self.daily_cap(context).is_some_and(|(_, cap)| cap.usd.is_some());
        if plan.rules.budget.usd.is_none() && !is_capped {
            return Ok(());
        }
        let named = plan.named_models(&self.settings.models);
        let mut models = named.iter().flatten();
        match models.find(|model| price_of(&self.settings.config.prices, model).is_none()) {
            Some(model) => Err(Error::Invalid(unpriced(model))),
            None => Ok(()),
        }
    }

    /// Gives the failure that takes the call's place, unless every account lets it in.
    pub(crate) async fn open_charge(&self, charge: &Charge) -> Result<Option<Failure>, Error> {
        if let Meter::Model { name, price: None } = &charge.meter
            && charge.accounts.iter().any(|(_, budget)| budget.usd.is_some())
        {
            return Ok(Some(Failure::terminal(unpriced(name)).before_calling()));
        }
        if charge.deadline.is_some_and(|deadline| self.clock.now() >= deadline) {
            return Ok(Some(Cause::BudgetExceeded.failure("the budget's `time` is up")));
        }
        let (holder, calls) = (charge.task.to_string(), u64::from(charge.is_model()));
        for (done, (name, budget)) in charge.accounts.iter().enumerate() {
            let enter = |balance: &mut Balance| {
                let refusal = balance.exhaustion(budget, balance.open.contains(&holder));
                if refusal.is_none() && balance.open.insert(holder.clone()) {
                    balance.model_calls += calls;
                }
                refusal
            };
            let Some(why) = self.ledger.revise(&key(name), enter).await? else { continue };
            for (name, _) in &charge.accounts[..done] {
                let leave = |balance: &mut Balance| {
                    if balance.open.remove(&holder) {
                        balance.model_calls = balance.model_calls.saturating_sub(calls);
                    }
                };
                self.ledger.revise(&key(name), leave).await?;
            }
            return Ok(Some(Cause::BudgetExceeded.failure(&format!("{name} {why}"))));
        }
        Ok(None)
    }

    pub async fn balance(&self, holder: &str) -> Result<Balance, Error> {
        self.ledger.revise(&key(holder), |balance: &mut Balance| balance.clone()).await
    }

    pub async fn set_balance(&self, holder: &str, to: &Balance) -> Result<(), Error> {
        self.ledger.revise(&key(holder), |balance: &mut Balance| balance.clone_from(to)).await
    }

    pub(crate) async fn settle_charge(
        &self,
        charge: &Charge,
        outcome: &Outcome,
    ) -> Result<(), Error> {
        let usage = charge.usage(outcome).unwrap_or_default();
        let is_void =
            matches!(outcome, Outcome::Failed(Failure { cause: Some(Cause::Failed), .. }));
        let holder = charge.task.to_string();
        let is_uncounted = usage.unpriced_calls > 0 && usage.tokens() == 0;
        let settle = |balance: &mut Balance| {
            if balance.open.remove(&holder) {
                balance.model_calls =
                    balance.model_calls.saturating_sub((is_void && charge.is_model()).into());
                balance.tokens = balance.tokens.saturating_add(usage.tokens());
                balance.nanos = balance.nanos.saturating_add(usage.nanos);
                balance.is_unknown |= is_uncounted;
            }
        };
        for (name, _) in &charge.accounts {
            self.ledger.revise(&key(name), settle).await?;
        }
        Ok(())
    }
}
