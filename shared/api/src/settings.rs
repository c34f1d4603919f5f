//! What differs between deployments.

use std::time::Duration;

use axum::http::HeaderMap;
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use crate::access::{credentials, is_same};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Without one, only requests that name a loopback host and come from no other site pass.
    pub api_key: Option<SecretString>,
    /// The credential with which the deployment delegates to itself. It opens only the A2A routes.
    pub self_token: SecretString,
    /// The base of cards and links, which may have a path. Without one, the request's own is used.
    pub public_url: Option<String>,
    /// Every wait ends this long after its request arrived, and answers with things as they stand.
    pub longest_wait: Duration,
    /// A stream is ended this long after its request arrived, before a gateway would cut it.
    pub longest_stream: Option<Duration>,
    /// A reply of more bytes than this becomes an error that says how to ask for less. Quotes
    /// and backslashes count twice, since Lambda carries a body inside a JSON string.
    pub largest_reply: Option<usize>,
    pub oidc: crate::Oidc,
}

impl Settings {
    /// Only a deployment that buffers whole replies has `largest_reply`, and it cannot stream.
    pub fn can_stream(&self) -> bool {
        self.largest_reply.is_none()
    }

    /// Whether the request is the deployment's own, to one of its agents.
    pub fn is_own_call(&self, headers: &HeaderMap) -> bool {
        credentials(headers).any(|given| is_same(given, self.self_token.expose_secret()))
    }

    /// Whether only this machine reaches the server. A request's own Host proves nothing.
    pub(crate) fn is_on_loopback(&self) -> bool {
        let Some(url) = &self.public_url else { return self.api_key.is_none() };
        Url::parse(url).is_ok_and(|url| match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        })
    }

    /// Why a reply with this body cannot be sent, if it cannot.
    pub fn oversize(&self, body: &[u8]) -> Option<String> {
        let limit = self.largest_reply?;
        let bytes = body.len() + body.iter().filter(|byte| matches!(byte, b'"' | b'\\')).count();
        (bytes > limit).then(|| {
            format!("the reply takes {bytes} bytes to send, over the limit of {limit} bytes")
        })
    }
}
