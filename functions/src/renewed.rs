//! Caches a value that is built from the stack's secrets, and rebuilds it when one is rotated.

use std::sync::Arc;

use convoke_runtime::ports::{PortResult, Secrets};
use lambda_runtime::Error;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

pub(crate) const API_KEY: &str = "CONVOKE_API_KEY";
pub(crate) const CONFIG: &str = "CONVOKE_CONFIG";
pub(crate) const SELF_TOKEN: &str = "CONVOKE_SELF_TOKEN";
pub(crate) const PUBLIC_URL: &str = "CONVOKE_PUBLIC_URL";

pub(crate) struct Renewed<T, const N: usize> {
    secrets: Arc<dyn Secrets>,
    names: [&'static str; N],
    built: Mutex<Option<([SecretString; N], T)>>,
}

impl<T: Clone, const N: usize> Renewed<T, N> {
    pub fn new(secrets: Arc<dyn Secrets>, names: [&'static str; N]) -> Self {
        Self { secrets, names, built: Mutex::default() }
    }

    /// Cheap, since the secrets port keeps its answers for a minute. A secret that is gone is an
    /// error, but while the store cannot be reached the last value is returned.
    pub async fn get(
        &self,
        build: impl FnOnce([SecretString; N]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut built = self.built.lock().await;
        let found = match (self.read().await, &*built) {
            (Ok(found), _) => found,
            (Err(error), None) => return Err(error.into()),
            (Err(error), Some((_, last))) => {
                tracing::warn!(%error, "going on with the secrets that were last read");
                return Ok(last.clone());
            }
        };
        if let Some((name, _)) = self.names.iter().zip(&found).find(|(_, value)| value.is_none()) {
            *built = None;
            return Err(format!("{name} is missing or empty: {}", self.secrets.cure(name)).into());
        }
        let values = found.map(Option::unwrap_or_default);
        match &*built {
            Some((from, last)) if exposed(from) == exposed(&values) => Ok(last.clone()),
            _ => Ok(built.insert((values.clone(), build(values)?)).1.clone()),
        }
    }

    async fn read(&self) -> PortResult<[Option<SecretString>; N]> {
        let mut found = [const { None }; N];
        for (value, name) in found.iter_mut().zip(self.names) {
            *value = self.secrets.get(name).await?;
        }
        Ok(found)
    }
}

fn exposed<const N: usize>(values: &[SecretString; N]) -> [&str; N] {
    values.each_ref().map(ExposeSecret::expose_secret)
}
