//! Who may call what.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use convoke_a2a::NAMESPACE_HEADER;
use convoke_runtime::{Error, Identity, Namespace, Scope};
use convoke_service::Service;
use convoke_service::access::{is_named_key, token_for};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::Settings;
use crate::fault::{Answer, Fault};

/// What a route asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Open,
    /// Any one of these.
    Needs(&'static [Scope]),
    /// The same, or else the deployment's own token.
    OwnOr(&'static [Scope]),
}

impl Access {
    pub(crate) const AGENT: Self = Self::OwnOr(&[Scope::A2a]);
    pub(crate) const ANY_CALLER: Self = Self::OwnOr(&Scope::ALL);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    Api,
    /// A task of this deployment.
    Own,
}

/// For routes outside this crate. It counts the request against the caller's rate limit.
pub async fn admit_caller(
    service: &Service,
    settings: &Settings,
    access: Access,
    request: &Parts,
) -> Answer<Identity> {
    Ok(admit(service, settings, access, request).await?.1)
}

pub(crate) async fn admit(
    service: &Service,
    settings: &Settings,
    access: Access,
    request: &Parts,
) -> Answer<(Caller, Identity)> {
    if settings.api_key.is_none() {
        check_local(request)?;
    }
    let (Access::Needs(scopes) | Access::OwnOr(scopes)) = access else {
        return Ok((Caller::Api, Identity::new("", Namespace::default())));
    };
    if matches!(access, Access::OwnOr(_)) && settings.is_own_call(&request.headers) {
        let namespace = header(&request.headers, NAMESPACE_HEADER).map(str::parse).transpose();
        let namespace = namespace.map_err(Error::Invalid)?.unwrap_or_default();
        return Ok((Caller::Own, Identity::new("self", namespace)));
    }
    let who = identify(service, settings, request).await?;
    if let Some(wait) = service.rate_limits().count_request(&who).await? {
        return Err(Fault::too_many(who.rate.unwrap_or_default(), wait));
    }
    check_scope(&who, scopes)?;
    Ok((Caller::Api, who))
}

pub fn check_scope(who: &Identity, scopes: &[Scope]) -> Answer<()> {
    if scopes.iter().any(|scope| who.may(*scope)) {
        return Ok(());
    }
    let names: Vec<&str> = scopes.iter().map(|scope| scope.name()).collect();
    let message = format!("this needs the scope {}, which {} lacks", names.join(" or "), who.actor);
    Err(Fault::new(StatusCode::FORBIDDEN, message))
}

async fn identify(service: &Service, settings: &Settings, request: &Parts) -> Answer<Identity> {
    for given in credentials(&request.headers) {
        if let Some(who) = holder(service, settings, given).await? {
            return Ok(who);
        }
        if let Some(who) = settings.oidc.identify(service, given).await? {
            return Ok(who);
        }
    }
    // A revoked key must not turn into the one user of a keyless server.
    if settings.api_key.is_none() && !credentials(&request.headers).any(is_named_key) {
        return Ok(Identity::operator(true));
    }
    let message = "the API key is missing or wrong: send `Authorization: Bearer KEY`";
    Err(Fault::new(StatusCode::UNAUTHORIZED, message))
}

/// Who holds a key, or a token.
pub(crate) async fn holder(
    service: &Service,
    settings: &Settings,
    given: &str,
) -> Answer<Option<Identity>> {
    let key = settings.api_key.as_ref().map(ExposeSecret::expose_secret);
    if key.is_some_and(|key| is_same(given, key) || is_same(given, &token_for(key))) {
        return Ok(Some(Identity::operator(false)));
    }
    Ok(if is_named_key(given) { service.key_ring().identify(given).await? } else { None })
}

/// Compares hashes, so that the time taken does not tell the secret's length either.
pub(crate) fn is_same(given: &str, secret: &str) -> bool {
    !given.is_empty() && bool::from(Sha256::digest(given)[..].ct_eq(&Sha256::digest(secret)[..]))
}

pub fn header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn credentials(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    fn bearer(value: &str) -> Option<&str> {
        let (scheme, token) = value.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }
    let standard = header(headers, AUTHORIZATION.as_str()).and_then(bearer);
    let conductors = header(headers, "x-authorization").map(|value| bearer(value).unwrap_or(value));
    standard.into_iter().chain(conductors)
}

/// The host and port that the caller addressed.
pub fn authority(request: &Parts) -> Option<Authority> {
    let named = header(&request.headers, HOST.as_str());
    let authority = named.map_or(request.uri.authority().cloned(), |host| host.parse().ok());
    authority.filter(|authority| !authority.as_str().contains('@'))
}

/// Keeps web pages away from a keyless server, whether they call across sites or rebind a name.
fn check_local(request: &Parts) -> Result<(), Fault> {
    let refuse = |why: &str| {
        let message = format!("a server with no key {why}: set CONVOKE_API_KEY to allow more");
        Err(Fault::new(StatusCode::FORBIDDEN, message))
    };
    let Some(host) = authority(request).filter(|authority| is_loopback(authority.host())) else {
        return refuse("answers only when the Host is localhost or a loopback address");
    };
    let is_foreign = request.headers.get(ORIGIN).is_some_and(|origin| {
        !origin.as_bytes().eq_ignore_ascii_case(format!("http://{host}").as_bytes())
    });
    // A page on another port of this host is "same-site".
    let site = header(&request.headers, "sec-fetch-site");
    if is_foreign || matches!(site, Some("cross-site" | "same-site")) {
        return refuse("answers no request from another origin's page");
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    let host = host.to_ascii_lowercase();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}
