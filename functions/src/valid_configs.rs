//! The last texts of `convoke.toml` that worked, so that a wrong edit takes nothing down, not even in
//! a function that starts after it.

use std::sync::Arc;

use convoke_runtime::base::{decode, encode};
use convoke_runtime::config::Config;
use convoke_runtime::ports::Documents;
use lambda_runtime::Error;

use crate::renewed::CONFIG;

const KEY: &str = "valid_configs";
/// More than one, since only the workers check connections.
const KEPT: usize = 4;

pub(crate) struct Configured {
    pub config: Config,
    /// Why it is an earlier one, if it is.
    pub fault: Option<String>,
}

pub(crate) struct ValidConfigs(pub Arc<dyn Documents>);

impl ValidConfigs {
    /// Builds from `text`, or else from the newest earlier one that works. It gives any fault too.
    pub async fn build<T>(
        &self,
        text: &str,
        build: impl Fn(Configured) -> Result<T, Error>,
    ) -> Result<(T, Option<String>), Error> {
        let try_one = |text: &str, fault| build(Configured { config: Config::parse(text)?, fault });
        let fault = match try_one(text, None) {
            Ok(built) => {
                if let Err(error) = self.remember(text).await {
                    tracing::warn!(%error, "a valid convoke.toml was not noted");
                }
                return Ok((built, None));
            }
            Err(why) => format!("the secret {CONFIG}: {why}"),
        };
        let (_, earlier) = self.read().await?;
        let built = earlier.iter().find_map(|text| try_one(text, Some(fault.clone())).ok());
        Ok((built.ok_or_else(|| fault.clone())?, Some(fault)))
    }

    /// The document's version, and the texts, newest first.
    async fn read(&self) -> Result<(u64, Vec<String>), Error> {
        let Some(stored) = self.0.get(KEY).await? else { return Ok((0, Vec::new())) };
        Ok((stored.version, decode("the valid configurations", &stored.body)?))
    }

    async fn remember(&self, text: &str) -> Result<(), Error> {
        let (version, mut texts) = self.read().await?;
        if texts.first().is_none_or(|newest| newest != text) {
            texts.retain(|it| it != text);
            texts.insert(0, text.to_owned());
            texts.truncate(KEPT);
            // After a conflict, another function has just noted it.
            let _ = self.0.put(KEY, version, encode(&texts)?).await?;
        }
        Ok(())
    }
}
