//! What an operator can set: variables, and an environment's `convoke.toml`.

mod issuer;
mod notify;
mod schedule;
mod settings;
#[cfg(test)]
mod tests;
mod triggers;

use std::collections::BTreeMap;

use convoke_calls::connection::{Connection, Network};
use convoke_calls::mcp::StdioServer;
use convoke_calls::model::{Provider, ProviderSettings};
use convoke_engine::Listener;
use convoke_engine::Namespace;
use convoke_plan::models::Price;
use serde::Deserialize;

pub use self::issuer::Issuer;
pub use self::notify::{Destination, Notify};
pub use self::schedule::Schedule;
pub use self::settings::{Settings, Small};
pub use self::triggers::{EventRule, Scheme, Trigger, Webhook};

const LONGEST_NAME: usize = 64;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Keyed by the name that their models begin with.
    pub providers: BTreeMap<String, ProviderSettings>,
    /// By `provider/model`. These replace the built-in ones.
    pub prices: BTreeMap<String, Price>,
    pub namespaces: BTreeMap<Namespace, DailyCaps>,
    pub cost: CostSettings,
    /// Keyed by a name that appears only in messages to the user.
    pub connections: BTreeMap<String, Connection>,
    pub network: Network,
    /// Keyed by the name that definitions give in place of a URL.
    pub mcp: BTreeMap<String, StdioServer>,
    /// Keyed by the name that each issuer's actors begin with.
    pub oidc: BTreeMap<String, Issuer>,
    pub schedules: BTreeMap<String, Schedule>,
    pub webhooks: BTreeMap<String, Webhook>,
    pub events: BTreeMap<String, EventRule>,
    pub notify: BTreeMap<String, Notify>,
}

/// What all of a namespace's runs together may spend in one UTC day.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DailyCaps {
    pub daily_usd: Option<f64>,
    pub daily_tokens: Option<u64>,
    pub daily_model_calls: Option<u64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CostSettings {
    /// The keys of a run's context that totals are kept for.
    pub labels: Vec<String>,
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, String> {
        let config: Self = toml::from_str(text).map_err(|why| why.to_string())?;
        config.check().map(|()| config)
    }

    /// For a private run, which must neither start others nor be announced.
    pub fn without_triggers(self) -> Self {
        let (schedules, webhooks, events, notify) = Default::default();
        Self { schedules, webhooks, events, notify, ..self }
    }

    /// Who is to be notified when a new run of `workflow` ends.
    pub fn listeners(&self, namespace: &Namespace, workflow: &str, is_root: bool) -> Vec<Listener> {
        let here = self.notify.iter().filter(|(_, notify)| notify.namespace == *namespace);
        here.filter_map(|(name, notify)| notify.listener(name, workflow, is_root)).collect()
    }

    fn check(&self) -> Result<(), String> {
        for trigger in self.triggers() {
            check_name(trigger.name).map_err(|why| format!("{trigger}: {why}"))?;
        }
        for (name, server) in &self.mcp {
            server.check(name).map_err(|why| format!("[mcp.{name}]: {why}"))?;
        }
        for (name, notify) in &self.notify {
            let checked = check_name(name).and_then(|()| notify.check());
            checked.map_err(|why| format!("[notify.{name}]: {why}"))?;
        }
        for name in self.providers.keys() {
            let checked = check_name(name).and_then(|()| Provider::named(name, &self.providers));
            checked.map_err(|why| format!("[providers.{name}]: {why}"))?;
        }
        if let Some(key) = self.cost.labels.iter().find_map(|it| it.strip_prefix("context.")) {
            return Err(format!(
                "[cost]: in `labels`, write \"{key}\" with no \"context.\" before it"
            ));
        }
        let is_amount = |usd: f64| usd.is_finite() && usd >= 0.0;
        for (model, price) in &self.prices {
            if !model.contains('/') || !price.amounts().all(is_amount) {
                return Err(format!(
                    "[prices.\"{model}\"] must be named provider/model, with numbers of 0 or more"
                ));
            }
        }
        for (name, caps) in &self.namespaces {
            if !caps.daily_usd.is_none_or(is_amount) {
                return Err(format!(
                    "[namespaces.{name}]: `daily_usd` must be a number, 0 or more"
                ));
            }
        }
        Ok(())
    }
}

/// A name goes into a URL, and into a secret's name, where `-` and `_` cannot be told apart.
fn check_name(name: &str) -> Result<(), String> {
    let is_plain = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-';
    if (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(is_plain) {
        return Ok(());
    }
    Err(format!("a name is up to {LONGEST_NAME} lower-case letters, digits and hyphens"))
}

/// On AWS, the gateway may read only the secrets that begin with `CONVOKE_`.
fn secret_name(kind: &str, name: &str) -> String {
    format!("CONVOKE_{kind}_{}", name.to_uppercase().replace('-', "_"))
}
