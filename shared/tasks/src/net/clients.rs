//! The connection pools.

use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, ClientBuilder};
use url::Url;

use super::address::{GuardedResolver, Reach};
use super::tls;
use crate::SetupError;

pub(crate) const MOST_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A request that crosses the server's closing of an idle connection is in doubt. Gunicorn closes one
/// after 2 s, and Node, uvicorn and Apache after 5.
const LONGEST_IDLE: Duration = Duration::from_millis(1500);
/// Each holds 25 KB, which a wide fan-out needs for its replies.
const MOST_IDLE: usize = 512;

#[derive(Clone)]
pub(crate) struct Clients {
    /// Follows no redirect.
    direct: Client,
    /// Follows redirects within an origin, as from `/mcp` to `/mcp/`.
    redirected: Client,
    reach: Reach,
    /// The port of Lambda's runtime API, which hands out invocations, and the client for that port.
    runtime_api: Option<(u16, Client)>,
}

impl Clients {
    pub fn new() -> Result<Self, SetupError> {
        Self::confined(Reach::AlsoPrivate, |_| true)
    }

    /// These obey HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY, and follow no redirect.
    pub fn proxied() -> Result<Self, SetupError> {
        let reach = Reach::AlsoPrivate;
        let direct = builder(&tls::config()?, reach).redirect(Policy::none()).build()?;
        Self { redirected: direct.clone(), direct, reach, runtime_api: None }
            .barring(runtime_api_port())
    }

    /// `may_follow` narrows the redirects that are followed.
    pub fn confined(
        reach: Reach,
        may_follow: impl Fn(&Url) -> bool + Send + Sync + 'static,
    ) -> Result<Self, SetupError> {
        let tls = tls::config()?;
        // A proxy would resolve names itself, past the guard.
        let build = |redirects| builder(&tls, reach).no_proxy().redirect(redirects).build();
        let within_origin = Policy::custom(move |attempt: Attempt| {
            let before = attempt.previous();
            let stays = may_follow(attempt.url())
                && before.iter().all(|url| url.origin() == attempt.url().origin());
            if stays && before.len() <= MOST_REDIRECTS { attempt.follow() } else { attempt.stop() }
        });
        let (direct, redirected) = (build(Policy::none())?, build(within_origin)?);
        Self { direct, redirected, reach, runtime_api: None }.barring(runtime_api_port())
    }

    fn barring(mut self, port: Option<u16>) -> Result<Self, SetupError> {
        if let Some(port) = port.filter(|_| self.reach == Reach::AlsoPrivate) {
            let client = builder(&tls::config()?, Reach::NotThisMachine).no_proxy();
            self.runtime_api = Some((port, client.redirect(Policy::none()).build()?));
        }
        Ok(self)
    }

    pub(super) fn for_url(&self, url: &Url, follows_redirects: bool) -> (&Client, Reach) {
        match &self.runtime_api {
            Some((port, client)) if url.port_or_known_default() == Some(*port) => {
                (client, Reach::NotThisMachine)
            }
            _ if follows_redirects => (&self.redirected, self.reach),
            _ => (&self.direct, self.reach),
        }
    }
}

fn runtime_api_port() -> Option<u16> {
    std::env::var("AWS_LAMBDA_RUNTIME_API").ok()?.rsplit_once(':')?.1.parse().ok()
}

fn builder(tls: &rustls::ClientConfig, reach: Reach) -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("convoke/", env!("CARGO_PKG_VERSION")))
        .tls_backend_preconfigured(tls.clone())
        .dns_resolver(GuardedResolver(reach))
        .retry(reqwest::retry::never())
        .referer(false)
        .default_headers(
            [(ACCEPT_ENCODING, HeaderValue::from_static("identity"))].into_iter().collect(),
        )
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(LONGEST_IDLE)
        .pool_max_idle_per_host(MOST_IDLE)
}
