//! Secrets from Secrets Manager, each named `PREFIX/NAME`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::operation::get_secret_value::GetSecretValueError;
use convoke_runtime::ports::{PortResult, Secrets};
use secrecy::SecretString;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

use crate::requests::failed;

pub(crate) const VALUE_TTL: Duration = Duration::from_secs(60);
pub(crate) const ABSENCE_TTL: Duration = Duration::from_secs(5);
const MOST_NAME_CHARACTERS: usize = 512;

pub(crate) struct SecretsManager {
    client: Client,
    prefix: String,
    /// Callers that need one secret share one fetch, and wait for no other secret's.
    cache: Mutex<HashMap<String, Arc<OnceCell<Cached>>>>,
}

struct Cached {
    value: Option<SecretString>,
    expires: Instant,
}

impl SecretsManager {
    pub fn new(config: &SdkConfig, prefix: &str) -> Self {
        Self { client: Client::new(config), prefix: prefix.to_owned(), cache: Mutex::default() }
    }

    /// Also evicts the cells that have expired, and the empty ones that nobody is filling.
    async fn cell(&self, name: &str) -> Arc<OnceCell<Cached>> {
        let (mut cache, now) = (self.cache.lock().await, Instant::now());
        cache.retain(|_, cell| match cell.get() {
            Some(cached) => now < cached.expires,
            None => Arc::strong_count(cell) > 1,
        });
        cache.entry(name.to_owned()).or_default().clone()
    }

    async fn fetch(&self, name: &str) -> PortResult<Option<SecretString>> {
        let id = format!("{}/{name}", self.prefix);
        let allowed = |c: char| c.is_ascii_alphanumeric() || "/_+=.@-".contains(c);
        if id.len() > MOST_NAME_CHARACTERS || !id.chars().all(allowed) {
            return Ok(None);
        }
        match self.client.get_secret_value().secret_id(&id).send().await {
            Ok(secret) => {
                let from_file = || String::from_utf8(secret.secret_binary?.into_inner()).ok();
                let text = secret.secret_string.or_else(from_file);
                Ok(text.filter(|it| !it.is_empty()).map(Into::into))
            }
            Err(error) => match error.as_service_error() {
                // A deleted secret gives InvalidRequest during its recovery window of 7 to 30 days.
                Some(
                    GetSecretValueError::ResourceNotFoundException(_)
                    | GetSecretValueError::InvalidRequestException(_),
                ) => Ok(None),
                _ => Err(failed(&format!("reading the secret {id}"))(error)),
            },
        }
    }
}

#[async_trait]
impl Secrets for SecretsManager {
    async fn get(&self, name: &str) -> PortResult<Option<SecretString>> {
        let fetch = || async {
            let value = self.fetch(name).await?;
            let ttl = if value.is_some() { VALUE_TTL } else { ABSENCE_TTL };
            PortResult::Ok(Cached { value, expires: Instant::now() + ttl })
        };
        Ok(self.cell(name).await.get_or_try_init(fetch).await?.value.clone())
    }

    fn cure(&self, name: &str) -> String {
        format!("create the secret {}/{name} in AWS Secrets Manager", self.prefix)
    }
}
