//! What would keep a trigger from starting runs, or a notice from being sent.

use std::sync::Arc;

use convoke_engine::Namespace;
use convoke_runtime::config::{Destination, Notify, Trigger};
use convoke_runtime::stores::{Catalog, SecretStore};
use convoke_runtime::{Error, Runtime, Settings};

use super::firing::Firing;
use crate::session::SessionFactory;

pub struct TriggerCheck {
    catalog: Arc<Catalog>,
    secrets: SecretStore,
    settings: Arc<Settings>,
    sessions: SessionFactory,
}

impl TriggerCheck {
    pub(crate) fn new(runtime: &Runtime, sessions: SessionFactory) -> Self {
        Self {
            catalog: runtime.catalog(),
            secrets: runtime.secrets(),
            settings: runtime.settings(),
            sessions,
        }
    }

    /// For each of their tables in `convoke.toml`, its header and its fault, if it has one.
    pub async fn faults(&self) -> Result<Vec<(String, Option<String>)>, Error> {
        let (config, mut checked) = (&self.settings.config, Vec::new());
        for trigger in config.triggers() {
            checked.push((trigger.to_string(), self.check_trigger(trigger).await));
        }
        for (name, notify) in &config.notify {
            checked.push((format!("[notify.{name}]"), self.check_notify(name, notify).await));
        }
        let faults = checked.into_iter().map(|(header, result)| match result {
            Err(error) if !error.is_refusal() => Err(error),
            other => Ok((header, other.err().map(|error| error.to_string()))),
        });
        faults.collect()
    }

    async fn check_trigger(&self, trigger: Trigger<'_>) -> Result<(), Error> {
        let (config, name) = (&self.settings.config, trigger.name);
        self.check_registered(trigger.namespace, trigger.workflow).await?;
        match (trigger.table, config.schedules.get(name), config.webhooks.get(name)) {
            ("schedules", Some(it), _) => {
                Firing::prepare(&self.sessions, trigger, "", it.input.clone()).await.map(drop)
            }
            ("webhooks", _, Some(it)) => {
                self.secrets.webhook_key(name, it.signature).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    async fn check_notify(&self, name: &str, notify: &Notify) -> Result<(), Error> {
        for workflow in notify.workflows.iter().flatten() {
            self.check_registered(&notify.namespace, workflow).await?;
        }
        match notify.destination() {
            Some(Destination::Webhook { is_signed: true, .. }) => {
                self.secrets.notice_key(name).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    async fn check_registered(&self, namespace: &Namespace, workflow: &str) -> Result<(), Error> {
        self.catalog.current_release(namespace).await?.entry(workflow, None).map(drop)
    }
}
