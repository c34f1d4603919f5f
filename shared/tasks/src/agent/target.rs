//! The agent that a task names, and which credentials may go where.

use convoke_a2a::{NAMESPACE_HEADER, WATCHER_HEADER};
use convoke_calls::agent::Address;
use convoke_calls::{Failure, Namespace, RunId};
use reqwest::header::{AUTHORIZATION, HOST, HeaderMap};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::own::Own;
use crate::net::{header, header_map, parse_url, secret_header};

pub(super) struct Target<'a> {
    pub url: Url,
    /// Takes the place of the URL that the card gives.
    pub endpoint: Option<Url>,
    headers: HeaderMap,
    own: Option<&'a Own>,
    /// Set if `url` is the deployment's own.
    own_token: Option<SecretString>,
    namespace: Namespace,
}

impl<'a> Target<'a> {
    pub async fn new(
        address: &Address,
        namespace: Namespace,
        own: Option<&'a Own>,
    ) -> Result<Self, Failure> {
        let mut url = address.url.clone();
        if url.starts_with('/') && !url.starts_with("//") {
            url = own.and_then(|own| own.absolute(&url)).ok_or_else(|| {
                Failure::terminal(
                    "`agentUrl` is a path, but this deployment does not know its own URL; \
                     write the agent's full URL",
                )
            })?;
        }
        let endpoint =
            address.endpoint.as_ref().map(|url| parse_url(url, "agentEndpoint")).transpose()?;
        let url = parse_url(&url, "agentUrl")?;
        let own_token = match own.filter(|own| own.serves(&url)) {
            Some(own) => Some(own.token().await?),
            None => None,
        };
        Ok(Self {
            url,
            own_token,
            endpoint,
            headers: header_map(&address.headers)?,
            own,
            namespace,
        })
    }

    pub fn names_card(&self) -> bool {
        self.url.path().ends_with(".json")
    }

    /// The same for tasks that would be shown the same card, and would call the same endpoint.
    pub fn key(&self) -> RunId {
        let urls = [
            self.url.as_str(),
            self.endpoint.as_ref().map_or("", Url::as_str),
            self.namespace.as_str(),
        ];
        let headers = (self.headers.iter())
            .flat_map(|(name, value)| [name.as_str(), value.to_str().unwrap_or_default()]);
        RunId::derive(&Vec::from_iter(urls.into_iter().chain(headers)))
    }

    /// Whether the task itself names the origin of `url`.
    pub fn names_origin(&self, url: &Url) -> bool {
        self.endpoint.iter().chain([&self.url]).any(|named| named.origin() == url.origin())
    }

    pub fn is_own(&self, url: &Url) -> bool {
        self.own.is_some_and(|own| own.serves(url))
    }

    /// The headers for `url`, which a card may have named. A card cannot redirect a credential: the
    /// task's headers go only to origins that the task names, and the deployment's own token is
    /// sent only if `agentUrl` is the deployment's too.
    pub fn headers_for(&self, url: &Url) -> Result<HeaderMap, Failure> {
        let mut headers =
            if self.names_origin(url) { self.headers.clone() } else { HeaderMap::new() };
        // Replace any key that the task gave, which would start the run outside this tree and its
        // limits.
        if let Some(token) = self.own_token.as_ref().filter(|_| self.is_own(url)) {
            let bearer = format!("Bearer {}", token.expose_secret());
            headers.insert(AUTHORIZATION, secret_header(&bearer, "the deployment's own token")?);
            // A shared front end could use a Host header to route the token elsewhere.
            headers.remove(HOST);
            // The server trusts these headers from whoever has the token, so a task may not set
            // them.
            headers.remove(WATCHER_HEADER);
            headers.insert(NAMESPACE_HEADER, header(self.namespace.as_str(), "namespace")?);
        }
        Ok(headers)
    }
}
