//! Caches a value that is built from the stack's secrets and its `convoke.toml`, and rebuilds it when
//! one of them changes.

use std::sync::Arc;
use std::time::Duration;

use convoke_runtime::ports::{Documents, Secrets};
use futures_util::future::{try_join, try_join_all};
use lambda_runtime::Error;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::valid_configs::{Configured, ValidConfigs};

pub(crate) const API_KEY: &str = "CONVOKE_API_KEY";
pub(crate) const CONFIG: &str = "CONVOKE_CONFIG";
pub(crate) const SELF_TOKEN: &str = "CONVOKE_SELF_TOKEN";
/// Often enough to keep the alarm on errors firing.
const FAULT_LOGGED_EVERY: Duration = Duration::from_secs(30);

pub(crate) struct Renewed<T, const N: usize> {
    secrets: Arc<dyn Secrets>,
    configs: ValidConfigs,
    names: [&'static str; N],
    built: Mutex<Option<Built<T>>>,
}

struct Built<T> {
    value: T,
    /// The secrets, and then the configuration.
    from: Vec<SecretString>,
    /// What is wrong with the configuration, and when that is next logged.
    fault: Option<(String, Instant)>,
}

impl<T: Clone, const N: usize> Renewed<T, N> {
    pub fn new(
        secrets: Arc<dyn Secrets>,
        documents: Arc<dyn Documents>,
        names: [&'static str; N],
    ) -> Self {
        Self { secrets, configs: ValidConfigs(documents), names, built: Mutex::default() }
    }

    /// Cheap, since the secrets port keeps its answers. A secret that is gone is an error.
    pub async fn get(
        &self,
        build: impl Fn([SecretString; N], Configured) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let reads = try_join_all(self.names.map(|name| self.read(name)));
        let (secrets, config) = try_join(reads, self.read(CONFIG)).await?;
        let from = [&secrets[..], std::slice::from_ref(&config)].concat();
        let mut cached = self.built.lock().await;
        let built = match cached.take().filter(|it| exposed(&it.from).eq(exposed(&from))) {
            Some(unchanged) => cached.insert(unchanged),
            None => {
                let build = |config| build(std::array::from_fn(|it| secrets[it].clone()), config);
                let (value, fault) = self.configs.build(config.expose_secret(), build).await?;
                cached.insert(Built { value, from, fault: fault.map(|it| (it, Instant::now())) })
            }
        };
        if let Some((error, due)) = built.fault.as_mut().filter(|(_, due)| *due <= Instant::now()) {
            tracing::error!(error, "the last valid convoke.toml is in use");
            *due = Instant::now() + FAULT_LOGGED_EVERY;
        }
        Ok(built.value.clone())
    }

    async fn read(&self, name: &str) -> Result<SecretString, Error> {
        let missing = || format!("{name} is missing or empty: {}", self.secrets.cure(name)).into();
        self.secrets.get(name).await?.ok_or_else(missing)
    }
}

fn exposed(values: &[SecretString]) -> impl Iterator<Item = &str> {
    values.iter().map(ExposeSecret::expose_secret)
}
