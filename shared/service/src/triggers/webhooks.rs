//! Starting a run for a signed post.

use std::sync::Arc;

use convoke_engine::RunId;
use convoke_runtime::base::Clock;
use convoke_runtime::config::Scheme;
use convoke_runtime::stores::SecretStore;
use convoke_runtime::{Error, Runtime, Settings};
use serde_json::Value;

use super::firing::{Firing, object};
use crate::session::SessionFactory;

pub struct Webhooks {
    secrets: SecretStore,
    settings: Arc<Settings>,
    clock: Clock,
    sessions: SessionFactory,
}

impl Webhooks {
    pub(crate) fn new(runtime: &Runtime, sessions: SessionFactory) -> Self {
        Self {
            secrets: runtime.secrets(),
            settings: runtime.settings(),
            clock: runtime.clock(),
            sessions,
        }
    }

    /// Gives the event's run, new or not, or `None` if the webhook's `match` leaves the event out.
    pub async fn receive<'h>(
        &self,
        name: &str,
        header: impl Fn(&str) -> Option<&'h str>,
        body: &[u8],
    ) -> Result<Option<RunId>, Error> {
        let webhook = self.settings.config.webhooks.get(name).ok_or_else(|| {
            Error::NotFound(format!(
                "there is no such webhook: add [webhooks.{name:.64}] to convoke.toml"
            ))
        })?;
        // The sender is not at fault, and should try again.
        let key = self.secrets.webhook_key(name, webhook.signature).await;
        let key = key.map_err(|error| Error::Unavailable(error.to_string()))?;
        let event = key
            .verify(webhook.signature, &header, body, self.clock.now())
            .map_err(Error::Forbidden)?;
        // GitHub sends a ping when a webhook is made.
        let is_ping =
            matches!(webhook.signature, Scheme::Github) && header("x-github-event") == Some("ping");
        let input = object("the body, which is sent as application/json,", body)?;
        if is_ping || !webhook.pattern.admits(&Value::Object(input.clone())) {
            return Ok(None);
        }
        Firing::prepare(&self.sessions, webhook.trigger(name), &event, input)
            .await?
            .launch()
            .await
            .map(Some)
    }
}
