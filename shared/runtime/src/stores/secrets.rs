//! Fills secrets into an input for the moment of a call, and keeps them out of what comes back.

use std::collections::BTreeMap;
use std::sync::Arc;

use convoke_engine::{DEFAULT_NAMESPACE, Outcome};
use convoke_expr::{SecretSite, fill_secrets};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::signature::SigningKey;
use crate::base::Error;
use crate::config::{Notify, Scheme, Webhook};
use crate::ports::Secrets;

/// Shorter text would match in too many places that are no secret.
const SHORTEST_HIDDEN: usize = 6;

/// The secrets that a call was given.
pub struct Revealed(Vec<SecretString>);

#[derive(Clone)]
pub struct SecretStore {
    secrets: Arc<dyn Secrets>,
}

impl SecretStore {
    pub(crate) fn new(secrets: Arc<dyn Secrets>) -> Self {
        Self { secrets }
    }

    pub async fn webhook_key(&self, name: &str, scheme: Scheme) -> Result<SigningKey, Error> {
        self.signing_key(&Webhook::secret_name(name), scheme).await
    }

    pub async fn notice_key(&self, listener: &str) -> Result<SigningKey, Error> {
        self.signing_key(&Notify::secret_name(listener), Scheme::Standard).await
    }

    async fn signing_key(&self, name: &str, scheme: Scheme) -> Result<SigningKey, Error> {
        let secrets = &self.secrets;
        let missing = || Error::Invalid(format!("its secret is missing: {}", secrets.cure(name)));
        let secret = secrets.get(name).await?.ok_or_else(missing)?;
        SigningKey::new(scheme, &secret).map_err(|why| Error::Invalid(format!("{name} {why}")))
    }

    /// Each namespace has its own secrets.
    async fn secret(&self, namespace: &str, name: &str) -> Result<Option<SecretString>, Error> {
        let secrets = &self.secrets;
        if namespace != DEFAULT_NAMESPACE {
            let namespace = namespace.to_uppercase().replace('-', "_");
            return Ok(secrets.get(&format!("CONVOKE_NS_{namespace}__{name}")).await?);
        }
        match secrets.get(&format!("CONVOKE_SECRET_{name}")).await? {
            None => Ok(secrets.get(&format!("CONDUCTOR_SECRET_{name}")).await?),
            ours => Ok(ours),
        }
    }

    pub async fn reveal(
        &self,
        namespace: &str,
        input: &mut Value,
        sites: &[SecretSite],
    ) -> Result<Revealed, Error> {
        let mut found = BTreeMap::new();
        for name in sites.iter().map(SecretSite::name) {
            found.insert(name, self.secret(namespace, name).await?);
        }
        let lookup = |name: &str| Some(found.get(name)?.as_ref()?.expose_secret().to_owned());
        fill_secrets(input, sites, &lookup);
        let mut values = Vec::new();
        for secret in found.values().flatten().map(ExposeSecret::expose_secret) {
            values.push(secret.to_owned());
            add_pieces(&serde_json::from_str(secret).unwrap_or_default(), &mut values);
        }
        Ok(Revealed::of(values.iter().map(String::as_str)))
    }
}

impl Revealed {
    pub fn of<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let values = values.filter(|value| value.len() >= SHORTEST_HIDDEN).flat_map(spellings);
        Self(values.map(SecretString::from).collect())
    }

    pub fn hide_in_text(&self, text: &mut String) {
        for secret in self.0.iter().map(ExposeSecret::expose_secret) {
            if text.contains(secret) {
                *text = text.replace(secret, "[secret]");
            }
        }
    }

    /// The other side may echo a secret, in a reply or in an error.
    pub fn hide_in(&self, outcome: &mut Outcome) {
        let mut hide = |text: &mut String| self.hide_in_text(text);
        match outcome {
            _ if self.0.is_empty() => {}
            Outcome::Completed(output) | Outcome::Working { output, .. } => {
                each_text(output, &mut hide)
            }
            Outcome::Failed(failure) => {
                hide(&mut failure.reason);
                failure.output.iter_mut().for_each(|output| each_text(output, &mut hide));
            }
            Outcome::Unchanged => {}
        }
    }
}

/// A secret that is JSON is used piece by piece. Its keys are no secret.
fn add_pieces(secret: &Value, pieces: &mut Vec<String>) {
    pieces.extend(secret.as_str().map(str::to_owned));
    let members = secret.as_object().into_iter().flat_map(|map| map.values());
    members
        .chain(secret.as_array().into_iter().flatten())
        .for_each(|inner| add_pieces(inner, pieces));
}

/// As it is, inside JSON text, and inside a URL.
fn spellings(secret: &str) -> [String; 3] {
    let quoted = Value::from(secret).to_string();
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    [secret.to_owned(), quoted[1..quoted.len() - 1].to_owned(), in_url]
}

fn each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(map) => {
            for (mut key, mut item) in std::mem::take(map) {
                visit(&mut key);
                each_text(&mut item, visit);
                map.insert(key, item);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
