//! What a call must hold before it is sent: a share of the process and, if it is paid, a place at its
//! provider and its greatest cost in every budget above it.

use std::sync::Arc;

use convoke_calls::model::ModelCall;
use convoke_calls::{Call, Failure, Fate, Outcome, Reply, Request, Spent, Unknown};
use convoke_engine::Usage;
use url::Url;

use super::outside::Prepared;
use crate::base::{Clock, Error};
use crate::config::Settings;
use crate::limits::{
    Budgets, HOLD_LIFE, Payer, Permit, Permits, Quote, Reserved, Share, Shares, Tariff,
};
use crate::stores::PricedReply;

pub(crate) struct Room {
    budgets: Budgets,
    permits: Permits,
    shares: Shares,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Room {
    pub fn new(
        budgets: Budgets,
        permits: Permits,
        shares: Shares,
        settings: Arc<Settings>,
        clock: Clock,
    ) -> Self {
        Self { budgets, permits, shares, settings, clock }
    }

    /// `None` if the task's input makes no call.
    pub(super) fn share(&self, prepared: &Prepared) -> Result<Option<Share>, Failure> {
        let Ok(request) = &prepared.request else { return Ok(None) };
        let origin = |url: &&str| {
            Url::parse(url).map_or(url.to_string(), |it| it.origin().ascii_serialization())
        };
        let party = match model_call(request) {
            Some(call) => call.provider.clone(),
            None => request.call.urls().first().map(origin).unwrap_or_default(),
        };
        let share = self.shares.take(party, &request.namespace, request.task.run, self.clock.now());
        share.map(Some).map_err(|why| Failure::deferred(&why))
    }

    /// Lets the share go. A model's provider that was busy is then sent fewer calls at once.
    pub(super) fn end_share(&self, share: Option<Share>, prepared: &Prepared, reply: &Reply) {
        let is_busy =
            matches!(reply.outcome, Outcome::Failed(Failure { fate: Some(Fate::Busy), .. }));
        let is_model = prepared.request.as_ref().ok().and_then(model_call).is_some();
        if let Some(share) = share.filter(|_| is_busy && is_model) {
            share.note_busy(self.clock.now());
        }
    }

    /// Lowers the request's output limit if it must. Gives what was reserved, if there are budgets, or
    /// else the failure that says why the call cannot be sent now.
    pub(super) async fn take(
        &self,
        payer: &Payer,
        request: &mut Request,
    ) -> Result<Result<Option<Usage>, Failure>, Error> {
        let Some(tariff) = self.budgets.tariff(payer, request) else { return Ok(Ok(None)) };
        if let Err(failure) = self.budgets.check(payer, &tariff) {
            return Ok(Err(failure));
        }
        if let Some(place) = self.place(request)
            && !self.permits.acquire(&place).await?
        {
            return Ok(Err(Failure::deferred(&format!(
                "{} has its `concurrency` of calls in flight",
                place.name
            ))));
        }
        if !payer.has_accounts() {
            return Ok(Ok(None));
        }
        let reserved = self.budgets.reserve(payer, quote(&tariff, request)).await?;
        Ok(reserved.map(|Reserved { quote, curbed_by }| {
            match (&mut request.call, curbed_by) {
                (Call::Model(call), Some(budget)) => call.curb(quote.output, budget),
                // An unknown model would otherwise be sent no limit.
                (Call::Model(call), None) if payer.limits_output() => {
                    call.prompt.tuning.max_tokens = Some(quote.output)
                }
                _ => {}
            }
            Some(quote.most())
        }))
    }

    /// Gives up the place at the provider. A fault here must not cost the reply, and the place lapses.
    pub(super) async fn leave(&self, request: &Request) {
        if let Some(place) = self.place(request)
            && let Err(error) = self.permits.release(&place.name, place.holder).await
        {
            tracing::warn!(task = %request.task, %error, "a place at a provider was not given up");
        }
    }

    /// What a worker that crashed had reserved, if the call has budgets.
    pub(super) async fn reservation(&self, payer: Option<&Payer>) -> Result<Option<Usage>, Error> {
        match payer {
            Some(payer) => self.budgets.reservation(payer).await,
            None => Ok(None),
        }
    }

    /// `reserved` is what the call holds in its budgets.
    pub(super) fn price(
        &self,
        Reply { outcome, spent }: Reply,
        prepared: &Prepared,
        payer: Option<&Payer>,
        reserved: Option<Usage>,
    ) -> PricedReply {
        let paid = payer.zip(prepared.request.as_ref().ok());
        let tariff =
            paid.and_then(|(payer, request)| Some((self.budgets.tariff(payer, request)?, request)));
        let usage = match tariff {
            Some((tariff, request)) => {
                tariff.usage(spent, || reserved.unwrap_or_else(|| quote(&tariff, request).most()))
            }
            None => (spent == Spent::Unknown(Unknown::NoReply)).then(Usage::doubt),
        };
        PricedReply { outcome, usage }
    }

    fn place(&self, request: &Request) -> Option<Permit> {
        let provider = &model_call(request)?.provider;
        let concurrency = Some(self.settings.config.providers.get(provider)?.concurrency?.get());
        let name = format!("[providers.{provider}]");
        Some(Permit { name, holder: request.task, concurrency, rate: None, life: HOLD_LIFE })
    }
}

fn model_call(request: &Request) -> Option<&ModelCall> {
    if let Call::Model(call) = &request.call { Some(call) } else { None }
}

fn quote(tariff: &Tariff, request: &Request) -> Quote {
    tariff.quote(model_call(request))
}
