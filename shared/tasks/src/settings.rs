//! The settings for outside calls.

use std::collections::BTreeMap;

use convoke_calls::Call;
use convoke_calls::connection::{Connection, Network};
use convoke_calls::mcp::StdioServer;
use convoke_calls::model::{Provider, ProviderSettings};
use secrecy::SecretString;
use url::Url;

use crate::ModelScript;
use crate::net::is_local;

#[derive(Clone, Default)]
pub struct Settings {
    pub own: Option<OwnServer>,
    pub connections: BTreeMap<String, Connection>,
    pub network: Network,
    pub mcp: BTreeMap<String, StdioServer>,
    /// Whether other machines reach it, although its own URL may be on loopback.
    pub is_exposed: bool,
    /// Whether the process goes on running between calls, and can keep a stream or a child process.
    pub is_long_lived: bool,
    /// Answers every model call in place of its provider.
    pub script: Option<ModelScript>,
    pub confinement: Confinement,
    /// Set in a worker that has too little memory for the largest replies.
    pub most_reply_bytes: Option<usize>,
    pub providers: BTreeMap<String, ProviderSettings>,
    /// The providers' settings that are not secret, by variable: `OPENAI_BASE_URL` and the like.
    pub model_variables: BTreeMap<String, String>,
}

/// How far calls may go, other than a model's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Confinement {
    #[default]
    None,
    ThisMachine,
    OwnAgents,
}

impl Confinement {
    /// An MCP server on stdio is a program of this machine, but may well act beyond it.
    pub(crate) fn allows(self, call: &Call) -> bool {
        let is_near = |url: &str| {
            let is_local =
                self == Self::ThisMachine && Url::parse(url.trim()).is_ok_and(|it| is_local(&it));
            is_local || url.trim_start().starts_with('/')
        };
        match call {
            _ if self == Self::None => true,
            Call::Model(_) => true,
            Call::SqsMessage(_) | Call::BusEvent(_) | Call::Invoke(_) => false,
            Call::Webhook(webhook) => is_near(&webhook.url),
            other => other.urls().into_iter().all(is_near),
        }
    }
}

/// Why a call that goes too far is not made.
pub(crate) const CONFINED: &str = "with --offline, no call leaves this machine: \
    give this one an entry under `stubs` in offline.json, or add --allow-calls";

impl Settings {
    /// Whether a URL that no connection covers may be private.
    pub(crate) fn allows_private(&self) -> bool {
        let own = self.own.iter().flat_map(|own| own.urls.first());
        let is_on_loopback = !self.is_exposed
            && own.map(|url| Url::parse(url)).all(|url| url.is_ok_and(|url| is_local(&url)));
        self.network.allow_private.unwrap_or(is_on_loopback)
    }

    /// Reads `model_variables`. An empty variable counts as unset.
    pub fn from_env() -> Self {
        let model_variables = Provider::variables()
            .filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)))
            .filter(|(_, value)| !value.trim().is_empty())
            .collect();
        Self { model_variables, ..Self::default() }
    }
}

/// How a deployment reaches the workflows that it serves over A2A.
#[derive(Clone)]
pub struct OwnServer {
    /// The deployment's base URLs, which may have a path. The first is canonical.
    pub urls: Vec<String>,
    /// The base path of its agents, besides the two that always answer.
    pub a2a_path: String,
    /// With none, the secret `CONVOKE_SELF_TOKEN` is read when a call needs it.
    pub token: Option<SecretString>,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the server's own URL {0:?} is not an http or https URL")]
    OwnUrl(String),
    #[error("in convoke.toml, [connections.{name}]: {fault}")]
    Connection { name: String, fault: String },
    #[error("setting up TLS: {0}")]
    Tls(#[from] rustls::Error),
    #[error("setting up the HTTP client: {0}")]
    Client(#[from] reqwest::Error),
}
