//! Secrets from Secrets Manager, each named `PREFIX/NAME`.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_secretsmanager::Client;
use aws_sdk_secretsmanager::operation::get_secret_value::GetSecretValueError;
use convoke_runtime::ports::{PortError, PortResult, Secrets};
use lru::LruCache;
use secrecy::SecretString;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::requests::failed;

pub(crate) const VALUE_TTL: Duration = Duration::from_secs(60);
/// The stack's address is no key, and each read is paid for.
pub const PUBLIC_URL: &str = "CONVOKE_PUBLIC_URL";
const URL_TTL: Duration = Duration::from_secs(600);
pub(crate) const ABSENCE_TTL: Duration = Duration::from_secs(5);
/// With a value in hand, no request waits longer than this for a new one.
pub(crate) const LONGEST_REFRESH: Duration = Duration::from_secs(2);
const OUTAGE_TTL: Duration = Duration::from_secs(30);
const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(1023);
const MOST_NAME_CHARACTERS: usize = 512;

pub(crate) struct SecretsManager {
    client: Client,
    prefix: String,
    /// Callers that need one secret share one fetch, and wait for no other secret's.
    cache: Mutex<LruCache<String, Arc<Mutex<Option<Cached>>>>>,
}

struct Cached {
    value: Option<SecretString>,
    expires: Instant,
}

impl SecretsManager {
    pub fn new(config: &SdkConfig, prefix: &str) -> Self {
        Self {
            client: Client::new(config),
            prefix: prefix.to_owned(),
            cache: LruCache::new(REMEMBERED).into(),
        }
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
        let cell = self.cache.lock().await.get_or_insert_ref(name, Arc::default).clone();
        let mut cached = cell.lock().await;
        let fetched = match &*cached {
            Some(it) if Instant::now() < it.expires => return Ok(it.value.clone()),
            Some(_) => (timeout(LONGEST_REFRESH, self.fetch(name)).await)
                .unwrap_or_else(|why| Err(PortError::new("reading a secret", why))),
            None => self.fetch(name).await,
        };
        let (value, ttl) = match (fetched, cached.take()) {
            (Ok(None), _) => (None, ABSENCE_TTL),
            (Ok(value), _) if name == PUBLIC_URL => (value, URL_TTL),
            (Ok(value), _) => (value, VALUE_TTL),
            (Err(error), None) => return Err(error),
            (Err(error), Some(last)) => {
                tracing::error!(name, %error, "a secret keeps the value that was last read");
                (last.value, OUTAGE_TTL)
            }
        };
        Ok(cached.insert(Cached { value, expires: Instant::now() + ttl }).value.clone())
    }

    fn cure(&self, name: &str) -> String {
        format!("create the secret {}/{name} in AWS Secrets Manager", self.prefix)
    }
}
