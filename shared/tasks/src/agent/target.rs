//! The agent that a task names, and which credentials may go where.

use convoke_engine::Failure;
use reqwest::header::{AUTHORIZATION, HOST, HeaderMap};
use secrecy::ExposeSecret;
use url::Url;

use super::own::Own;
use crate::input::Input;
use crate::net::{parse_url, secret_header};

pub(super) struct Target<'a> {
    pub url: Url,
    headers: HeaderMap,
    own: Option<&'a Own>,
}

impl<'a> Target<'a> {
    pub fn read(input: Input, own: Option<&'a Own>) -> Result<Self, Failure> {
        let kind = input.text("agentType");
        if let Some(kind) = kind.filter(|kind| !kind.trim().eq_ignore_ascii_case("a2a")) {
            return Err(Failure::terminal(format!(
                "the agentType {kind:?} is not supported here; use \"a2a\" with an `agentUrl`"
            )));
        }
        let mut url = input.required("agentUrl")?;
        if url.starts_with('/') && !url.starts_with("//") {
            url = own.and_then(|own| own.absolute(&url)).ok_or_else(|| {
                Failure::terminal(
                    "`agentUrl` is a path, but this deployment does not know its own URL; \
                     write the agent's full URL",
                )
            })?;
        }
        Ok(Self { url: parse_url(&url, "agentUrl")?, headers: input.headers()?, own })
    }

    pub fn names_card(&self) -> bool {
        self.url.path().ends_with(".json")
    }

    pub fn is_own(&self, url: &Url) -> bool {
        self.own.is_some_and(|own| own.serves(url))
    }

    /// The headers for `url`, which a card may have named. A card can direct no credential:
    /// the task's stay at the origin of `agentUrl`, and the deployment's needs that to be its own.
    pub fn headers_for(&self, url: &Url) -> Result<HeaderMap, Failure> {
        let is_named_origin = url.origin() == self.url.origin();
        let mut headers = if is_named_origin { self.headers.clone() } else { HeaderMap::new() };
        let has_key =
            headers.contains_key(AUTHORIZATION) || headers.contains_key("x-authorization");
        if let Some(own) = self.own.filter(|own| own.serves(&self.url) && own.serves(url))
            && !has_key
        {
            let bearer = format!("Bearer {}", own.token.expose_secret());
            headers.insert(AUTHORIZATION, secret_header(&bearer, "the deployment's own token")?);
            // A shared front end would route the token by this.
            headers.remove(HOST);
        }
        Ok(headers)
    }
}
