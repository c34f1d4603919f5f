//! A connection's credential, made from secrets at the moment of each request.

use std::collections::VecDeque;
use std::sync::Arc;

use convoke_calls::Revealed;
use convoke_calls::Secrets;
use convoke_calls::connection::Auth;
use convoke_calls::{Failure, Outcome, is_secret_name};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName};
use secrecy::{ExposeSecret, SecretString};

use super::connection::header_name;
use super::oauth::Tokens;
use crate::net::{Clients, Outgoing, secret_header};
#[cfg(feature = "aws")]
use crate::sigv4::Signer;

/// A reply may quote a credential that has been replaced since its request.
const MOST_REMEMBERED: usize = 4;

pub(super) struct Credential {
    scheme: Scheme,
    /// The values that were last sent.
    sent: Mutex<VecDeque<SecretString>>,
}

enum Scheme {
    Bearer(Secret),
    ApiKey(HeaderName, Secret),
    OAuth2(Box<Tokens>),
    #[cfg(feature = "aws")]
    SigV4 {
        signer: Box<Signer>,
        service: String,
        region: String,
    },
}

/// A secret by its name. It is read for each use, so it can be rotated.
pub(super) struct Secret {
    name: String,
    store: Arc<dyn Secrets>,
}

impl Credential {
    pub fn new(auth: &Auth, open: &Clients, store: &Arc<dyn Secrets>) -> Result<Self, String> {
        let named = |name| Secret::new(name, store);
        let scheme = match auth {
            Auth::Bearer { secret } => Scheme::Bearer(named(secret)?),
            Auth::ApiKey { header, secret } => {
                Scheme::ApiKey(header_name(header, "auth.header")?, named(secret)?)
            }
            Auth::Oauth2(grant) => {
                Scheme::OAuth2(Tokens::new(grant, named(&grant.secret)?, open)?.into())
            }
            #[cfg(feature = "aws")]
            Auth::Sigv4 { service, region, role } => Scheme::SigV4 {
                signer: Signer::assuming(role.clone()).into(),
                service: service.clone(),
                region: region.clone(),
            },
            #[cfg(not(feature = "aws"))]
            Auth::Sigv4 { .. } => {
                return Err("SigV4 needs a build with `--features aws`".to_owned());
            }
        };
        Ok(Self { scheme, sent: Mutex::default() })
    }

    pub async fn add_to(&self, outgoing: &mut Outgoing) -> Result<(), Failure> {
        let (name, lead, value) = match &self.scheme {
            Scheme::Bearer(secret) => (AUTHORIZATION, "Bearer ", secret.read().await?),
            Scheme::ApiKey(name, secret) => (name.clone(), "", secret.read().await?),
            Scheme::OAuth2(tokens) => (AUTHORIZATION, "Bearer ", tokens.current().await?),
            #[cfg(feature = "aws")]
            Scheme::SigV4 { signer, service, region } => {
                signer.sign(outgoing, service, region).await?;
                // A signature is good for one request, but a session's token for many.
                let token = outgoing.headers.get("x-amz-security-token");
                token.and_then(|token| token.to_str().ok()).inspect(|token| self.remember(token));
                return Ok(());
            }
        };
        let value = value.expose_secret();
        outgoing.headers.insert(name, secret_header(&format!("{lead}{value}"), "auth.secret")?);
        self.remember(value);
        Ok(())
    }

    pub async fn renew(&self, refused: &HeaderMap) -> bool {
        let Scheme::OAuth2(tokens) = &self.scheme else { return false };
        let bearer = refused.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        tokens.discard(bearer.unwrap_or_default().trim_start_matches("Bearer ")).await;
        true
    }

    /// The other side may echo what it was sent.
    pub fn hide_in(&self, outcome: &mut Outcome) {
        let sent = Revealed::of(self.sent.lock().iter().map(ExposeSecret::expose_secret));
        sent.hide_in(outcome);
    }

    fn remember(&self, value: &str) {
        let mut sent = self.sent.lock();
        if sent.iter().all(|known| known.expose_secret() != value) {
            sent.push_front(value.into());
            sent.truncate(MOST_REMEMBERED);
        }
    }
}

impl Secret {
    fn new(name: &str, store: &Arc<dyn Secrets>) -> Result<Self, String> {
        if !is_secret_name(name) {
            return Err("`auth.secret` must be the name of a secret, such as RISK_TOKEN, \
                        and never its value"
                .to_owned());
        }
        Ok(Self { name: name.to_owned(), store: store.clone() })
    }

    pub async fn read(&self) -> Result<SecretString, Failure> {
        match self.store.get(&self.name).await {
            Ok(Some(value)) => Ok(value.expose_secret().trim().into()),
            Ok(None) => Err(Failure::terminal(self.store.cure(&self.name))),
            Err(error) => Err(Failure::retryable(error.to_string())),
        }
    }
}
