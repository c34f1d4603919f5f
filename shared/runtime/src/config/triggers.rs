//! What starts runs unasked: schedules, webhooks and events.

use std::fmt;

use convoke_engine::Namespace;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{Config, secret_name};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    workflow: String,
    #[serde(default)]
    namespace: Namespace,
    #[serde(default)]
    pub signature: Scheme,
    #[serde(default, rename = "match")]
    pub pattern: Pattern,
}

/// The signature scheme that a webhook's sender uses.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheme {
    #[default]
    Standard,
    Github,
    Stripe,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventRule {
    workflow: String,
    #[serde(default)]
    namespace: Namespace,
    #[serde(default, rename = "match")]
    pub pattern: Pattern,
    /// The field that tells one event from another, with dots between nested names.
    pub id: Option<String>,
}

/// Fields that a message must have. A table goes a level down, and a list gives choices.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Pattern(#[serde(deserialize_with = "as_json")] Map<String, Value>);

impl Pattern {
    pub fn admits(&self, message: &Value) -> bool {
        has_all(&self.0, message)
    }
}

fn has_all(fields: &Map<String, Value>, found: &Value) -> bool {
    fields.iter().all(|(name, wanted)| fits(wanted, &found[name]))
}

fn fits(wanted: &Value, found: &Value) -> bool {
    match (wanted, found) {
        (Value::Array(choices), _) => choices.iter().any(|choice| fits(choice, found)),
        (_, Value::Array(items)) => items.iter().any(|item| fits(wanted, item)),
        (Value::Object(fields), _) => has_all(fields, found),
        _ => wanted == found,
    }
}

/// TOML's dates become text.
pub(super) fn as_json<'de, D: Deserializer<'de>>(from: D) -> Result<Map<String, Value>, D::Error> {
    fn fields(table: toml::Table) -> Map<String, Value> {
        table.into_iter().map(|(name, item)| (name, value(item))).collect()
    }
    fn value(written: toml::Value) -> Value {
        match written {
            toml::Value::Datetime(time) => time.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(value).collect(),
            toml::Value::Table(table) => fields(table).into(),
            plain => serde_json::json!(plain),
        }
    }
    toml::Table::deserialize(from).map(fields)
}

/// What schedules, webhooks and events have in common. It displays as its TOML table's header.
#[derive(Clone, Copy)]
pub struct Trigger<'a> {
    pub table: &'static str,
    pub name: &'a str,
    pub workflow: &'a str,
    pub namespace: &'a Namespace,
}

impl<'a> Trigger<'a> {
    pub(super) fn new(
        table: &'static str,
        name: &'a str,
        workflow: &'a str,
        namespace: &'a Namespace,
    ) -> Self {
        Self { table, name, workflow, namespace }
    }
}

impl fmt::Display for Trigger<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}.{}]", self.table, self.name)
    }
}

impl Webhook {
    pub fn trigger<'a>(&'a self, name: &'a str) -> Trigger<'a> {
        Trigger::new("webhooks", name, &self.workflow, &self.namespace)
    }

    pub fn secret_name(name: &str) -> String {
        secret_name("WEBHOOK", name)
    }
}

impl EventRule {
    pub fn trigger<'a>(&'a self, name: &'a str) -> Trigger<'a> {
        Trigger::new("events", name, &self.workflow, &self.namespace)
    }
}

impl Config {
    pub fn triggers(&self) -> impl Iterator<Item = Trigger<'_>> {
        let schedules = self.schedules.iter().map(|(name, it)| it.trigger(name));
        let webhooks = self.webhooks.iter().map(|(name, it)| it.trigger(name));
        schedules.chain(webhooks).chain(self.events.iter().map(|(name, it)| it.trigger(name)))
    }
}
