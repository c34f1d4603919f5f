//! Starting runs for a message from a queue, which may be an EventBridge event.

use std::sync::Arc;

use convoke_runtime::{Error, Runtime, Settings};
use serde_json::{Map, Value};

use super::firing::{Firing, object};
use crate::session::SessionFactory;

pub struct Events {
    settings: Arc<Settings>,
    sessions: SessionFactory,
}

impl Events {
    pub(crate) fn new(runtime: &Runtime, sessions: SessionFactory) -> Self {
        Self { settings: runtime.settings(), sessions }
    }

    /// Starts a run for each rule that matches. After an error, deliver the message again.
    pub async fn receive(&self, message_id: &str, body: &str) -> Result<(), Error> {
        let rules = &self.settings.config.events;
        if rules.is_empty() {
            return Err(Error::Invalid(
                "an event came, but convoke.toml has no [events.NAME]".into(),
            ));
        }
        let whole = object("an event", body.as_bytes())?;
        let message = Value::Object(whole.clone());
        let (usual_id, input) = from_eventbridge(&message).unwrap_or((message_id, &whole));
        // All are checked before any starts: a redrive gives a message a new id.
        let mut firings = Vec::new();
        for (name, rule) in rules.iter().filter(|(_, rule)| rule.pattern.admits(&message)) {
            let trigger = rule.trigger(name);
            let firing = async {
                let own_id = rule.id.as_deref().map(|path| id_at(path, &message)).transpose()?;
                Firing::prepare(
                    &self.sessions,
                    trigger,
                    own_id.as_deref().unwrap_or(usual_id),
                    input.clone(),
                )
                .await
            };
            firings.push(firing.await.map_err(|why| Error::Invalid(format!("{trigger}: {why}")))?);
        }
        if firings.is_empty() {
            tracing::info!(event = usual_id, "no rule matches an event, so it starts nothing");
        }
        for firing in firings {
            firing.launch().await?;
        }
        Ok(())
    }
}

/// The event's own id, which stays the same if it is delivered again, and its `detail`.
fn from_eventbridge(message: &Value) -> Option<(&str, &Map<String, Value>)> {
    message.get("detail-type").and(message.get("source"))?;
    message["id"].as_str().zip(message["detail"].as_object())
}

fn id_at(path: &str, message: &Value) -> Result<String, Error> {
    match path.split('.').fold(message, |within, name| &within[name]) {
        Value::String(id) if !id.is_empty() => Ok(id.clone()),
        Value::Number(id) => Ok(id.to_string()),
        _ => Err(Error::Invalid(format!("the event has no text or number at `{path}`, its `id`"))),
    }
}
