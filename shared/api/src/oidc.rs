//! Bearer tokens from the identity providers that `convoke.toml` names.

mod key_cache;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use convoke_runtime::Identity;
use convoke_runtime::config::Issuer;
use convoke_service::Service;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk};
use jsonwebtoken::{DecodingKey, Validation};
use serde_json::Value;

use self::key_cache::KeyCache;
use crate::fault::{Answer, Fault};

const LONGEST_FETCH: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Oidc {
    http: Option<reqwest::Client>,
    keys: Arc<KeyCache>,
}

impl Oidc {
    pub fn new(http: reqwest::Client) -> Self {
        Self { http: Some(http), keys: Arc::default() }
    }

    /// `None` unless `token` says that it is from one of the issuers.
    pub(crate) async fn identify(
        &self,
        service: &Service,
        token: &str,
    ) -> Answer<Option<Identity>> {
        let (settings, Some(said)) = (service.settings(), unverified_claims(token)) else {
            return Ok(None);
        };
        let mut named: Vec<_> =
            settings.config.oidc.iter().filter(|(_, it)| said["iss"] == it.issuer).collect();
        // One issuer may serve several namespaces, each under its own audience.
        named.sort_by_key(|(_, issuer)| issuer.check_audience(&said).is_err());
        let Some((name, issuer)) = named.first() else { return Ok(None) };
        let who = issuer.identity(name, &self.verify(issuer, token).await?).map_err(refuse)?;
        Ok(Some(Identity { rate: Some(settings.rate_limit), ..who }))
    }

    async fn verify(&self, issuer: &Issuer, token: &str) -> Answer<Value> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| refuse("it is not signed in a known way"))?;
        let key = self.key(issuer, header.kid.as_deref()).await?;
        // The library refuses an algorithm of another family than the key's.
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&issuer.issuer]);
        rules.set_required_spec_claims(&["exp", "iss"]);
        // `Issuer::identity` checks it, in whichever claim.
        rules.validate_aud = false;
        rules.validate_nbf = true;
        let verified =
            DecodingKey::from_jwk(&key).and_then(|key| jsonwebtoken::decode(token, &key, &rules));
        verified.map(|token| token.claims).map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => refuse("it has expired"),
            ErrorKind::ImmatureSignature => refuse("it is not valid yet"),
            ErrorKind::MissingRequiredClaim(claim) => refuse(format!("it has no `{claim}`")),
            _ => refuse("its signature is not the issuer's"),
        })
    }

    async fn key(&self, issuer: &Issuer, id: Option<&str>) -> Answer<Jwk> {
        match self.keys.find(&issuer.issuer, id, self.fetch(issuer)).await {
            Ok(key) => key.ok_or_else(|| refuse("the issuer has no such signing key")),
            Err(why) => {
                let message =
                    format!("the signing keys of {} cannot be fetched: {why}", issuer.issuer);
                Err(Fault::new(StatusCode::SERVICE_UNAVAILABLE, message))
            }
        }
    }

    async fn fetch(&self, issuer: &Issuer) -> Result<Vec<Jwk>, String> {
        let http = self.http.as_ref().ok_or("this server makes no requests")?;
        let get = async |url: &str| {
            let reply = http.get(url).timeout(LONGEST_FETCH).send().await?;
            reply.error_for_status()?.json::<Value>().await
        };
        let url = match &issuer.jwks_url {
            Some(url) => url.clone(),
            None => {
                let url = format!(
                    "{}/.well-known/openid-configuration",
                    issuer.issuer.trim_end_matches('/')
                );
                let document = get(&url).await.map_err(|why| why.to_string())?;
                let named =
                    document["jwks_uri"].as_str().filter(|_| document["issuer"] == issuer.issuer);
                named
                    .ok_or("its discovery document is another issuer's, or has no `jwks_uri`")?
                    .to_owned()
            }
        };
        let set = get(&url).await.map_err(|why| why.to_string())?;
        let keys = set["keys"].as_array().into_iter().flatten().filter(|key| key["use"] != "enc");
        // Anyone who can read a published symmetric key could sign with it.
        let is_public = |key: &Jwk| !matches!(key.algorithm, AlgorithmParameters::OctetKey(_));
        Ok(keys
            .filter_map(|key| serde_json::from_value(key.clone()).ok())
            .filter(is_public)
            .collect())
    }
}

/// Only for choosing the issuer that the token is then verified against.
fn unverified_claims(token: &str) -> Option<Value> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

fn refuse(why: impl std::fmt::Display) -> Fault {
    Fault::new(StatusCode::UNAUTHORIZED, format!("the token is refused: {why}"))
}
