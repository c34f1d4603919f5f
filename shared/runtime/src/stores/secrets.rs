//! Fills secrets into an input for the moment of a call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use convoke_calls::{Namespace, Revealed};
use convoke_expr::{SecretSite, fill_secrets};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::signature::SigningKey;
use crate::base::Error;
use crate::config::{Notify, Scheme, Webhook};
use crate::ports::Secrets;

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
    async fn secret(
        &self,
        namespace: &Namespace,
        name: &str,
    ) -> Result<Option<SecretString>, Error> {
        let secrets = &self.secrets;
        if !namespace.is_default() {
            let namespace = namespace.as_str().to_uppercase().replace('-', "_");
            return Ok(secrets.get(&format!("CONVOKE_NS_{namespace}__{name}")).await?);
        }
        match secrets.get(&format!("CONVOKE_SECRET_{name}")).await? {
            None => Ok(secrets.get(&format!("CONDUCTOR_SECRET_{name}")).await?),
            ours => Ok(ours),
        }
    }

    pub async fn reveal(
        &self,
        namespace: &Namespace,
        input: &mut Value,
        sites: &[SecretSite],
    ) -> Result<Revealed, Error> {
        let found = self.find(namespace, sites.iter().map(SecretSite::name).collect()).await?;
        let lookup = |name: &str| Some(found.get(name)?.expose_secret().to_owned());
        fill_secrets(input, sites, &lookup);
        Ok(revealed(found.values()))
    }

    /// For keeping them out of a reply.
    pub async fn named(&self, namespace: &Namespace, names: &[String]) -> Result<Revealed, Error> {
        Ok(revealed(
            self.find(namespace, names.iter().map(String::as_str).collect()).await?.values(),
        ))
    }

    async fn find<'n>(
        &self,
        namespace: &Namespace,
        names: BTreeSet<&'n str>,
    ) -> Result<BTreeMap<&'n str, SecretString>, Error> {
        let mut found = BTreeMap::new();
        for name in names {
            found.extend(self.secret(namespace, name).await?.map(|secret| (name, secret)));
        }
        Ok(found)
    }
}

fn revealed<'s>(secrets: impl Iterator<Item = &'s SecretString>) -> Revealed {
    let mut values = Vec::new();
    for secret in secrets.map(ExposeSecret::expose_secret) {
        values.push(secret.to_owned());
        add_pieces(&serde_json::from_str(secret).unwrap_or_default(), &mut values);
    }
    Revealed::of(values.iter().map(String::as_str))
}

/// Collects every string value in a JSON secret, since each may be used alone. Keys are not secret.
fn add_pieces(secret: &Value, pieces: &mut Vec<String>) {
    pieces.extend(secret.as_str().map(str::to_owned));
    let members = secret.as_object().into_iter().flat_map(|map| map.values());
    members
        .chain(secret.as_array().into_iter().flatten())
        .for_each(|inner| add_pieces(inner, pieces));
}
