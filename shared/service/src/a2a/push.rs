//! The push configurations of a caller's tasks.

use convoke_a2a::{Code, Error, PushConfig};
use convoke_engine::{Decision, RunId};
use convoke_runtime::runs::Purpose;
use url::{Host, Url};

use super::exchange::Exchange;

const LONGEST_ID: usize = 256;
const LONGEST_FIELD: usize = 8192;
impl Exchange {
    /// Adds a configuration, or replaces the one with its id.
    pub async fn set_push(&self, task: &str, config: PushConfig) -> Result<PushConfig, Error> {
        let run = self.read_own(task, |run, _| run.id).await?;
        let config = self.store_push(run, config).await?;
        let subscribe = |decision: &mut Decision| {
            // A delivery to the URL that this one replaces must not count as made.
            decision.unsubscribe(&config.id);
            decision.subscribe(&config.id);
            Ok(())
        };
        self.runs.transact(run, Purpose::Command, subscribe).await?;
        Ok(config)
    }

    pub async fn push_configs(&self, task: &str) -> Result<Vec<PushConfig>, Error> {
        let run = self.read_own(task, |run, _| run.id).await?;
        Ok(self.pushes.list(run).await?)
    }

    /// With no `id`, the first.
    pub async fn push_config(&self, task: &str, id: Option<&str>) -> Result<PushConfig, Error> {
        let mut configs = self.push_configs(task).await?.into_iter();
        configs.find(|config| id.is_none_or(|id| id == config.id)).ok_or_else(|| {
            Error::new(Code::TASK_NOT_FOUND, format!("task {task} has no such push configuration"))
        })
    }

    pub async fn delete_push(&self, task: &str, id: &str) -> Result<(), Error> {
        let run = self.read_own(task, |run, _| run.id).await?;
        self.pushes.delete(run, id).await?;
        let unsubscribe = |decision: &mut Decision| {
            decision.unsubscribe(id);
            Ok(())
        };
        Ok(self.runs.transact(run, Purpose::Command, unsubscribe).await?)
    }

    /// Stores the configuration and gives it back with its id, which is the task's id unless the
    /// caller chose one.
    pub(super) async fn store_push(
        &self,
        run: RunId,
        mut config: PushConfig,
    ) -> Result<PushConfig, convoke_runtime::Error> {
        if config.id.is_empty() {
            config.id = run.to_string();
        }
        let network = self.settings.config.network;
        let public_only = !self.peer.is_local && !network.allow_private_pushes;
        check(&config, public_only).map_err(|why| {
            convoke_runtime::Error::Invalid(format!("in a push configuration, {why}"))
        })?;
        self.pushes.put(run, &config, public_only, self.sight()).await.map(|()| config)
    }
}

fn check(config: &PushConfig, public_only: bool) -> Result<(), String> {
    let headers: Vec<String> = config.headers().map(|(_, value)| value).collect();
    let is_web = |url: Url| matches!(url.scheme(), "http" | "https");
    if config.id.len() > LONGEST_ID {
        Err(format!("`id` is over the limit of {LONGEST_ID} bytes: shorten it"))
    } else if headers.iter().chain([&config.url]).any(|text| text.len() > LONGEST_FIELD) {
        Err(format!(
            "`url`, `token` and `authentication` have a limit of {LONGEST_FIELD} bytes each"
        ))
    } else if !Url::parse(&config.url).is_ok_and(is_web) {
        Err("`url` must begin with http:// or https:// and name a host".to_owned())
    } else if public_only && Url::parse(&config.url).is_ok_and(|url| is_plainly_private(&url)) {
        Err("`url` is a private address: give a public one, or have the server's operator set \
             `allow_private_pushes`"
            .to_owned())
    } else if headers.iter().flat_map(|value| value.bytes()).any(|it| !(b' '..=b'~').contains(&it))
    {
        Err("`token` and `authentication` must be printable ASCII, since they go in headers".into())
    } else {
        Ok(())
    }
}

/// This only gives the caller an early error. The guard is in each delivery, which resolves the name.
fn is_plainly_private(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback() || address.is_private(),
        Host::Ipv6(address) => address.is_loopback() || address.is_unique_local(),
    })
}
