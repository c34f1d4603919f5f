//! How an environment reaches the URLs that definitions name.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    /// The prefix of the URLs that it applies to.
    pub url: String,
    pub auth: Option<Auth>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The name of a header whose value is the same for all of one task's requests.
    pub session_header: Option<String>,
    /// What one message to an agent costs.
    pub price_usd: Option<f64>,
    /// Defaults to the network's `allow_private`.
    pub allow_private: Option<bool>,
    /// The namespaces whose runs may use it; `*` stands for all. By default, `default` alone.
    pub namespaces: Option<Vec<String>>,
}

/// Each `secret` is a secret's name, spelt as for `Secrets::get`.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Auth {
    Bearer {
        secret: String,
    },
    ApiKey {
        header: String,
        secret: String,
    },
    Oauth2(OAuth2),
    Sigv4 {
        service: String,
        region: String,
        /// The ARN of a role to assume first.
        role: Option<String>,
    },
}

/// The client credentials grant.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OAuth2 {
    pub token_url: String,
    pub client_id: String,
    pub secret: String,
    #[serde(default)]
    pub scopes: Vec<String>,
    pub audience: Option<String>,
    #[serde(default)]
    pub client_auth: ClientAuth,
}

/// Where a request for a token carries the client's id and secret.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientAuth {
    #[default]
    Basic,
    Body,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    /// Whether tasks may call loopback and private addresses. By default, only if the deployment
    /// is itself on loopback.
    pub allow_private: Option<bool>,
    /// Whether A2A callers may have pushes sent there, even if the server is not on loopback.
    pub allow_private_pushes: bool,
}
