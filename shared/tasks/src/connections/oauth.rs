//! Access tokens by OAuth 2.0's client credentials grant (RFC 6749, section 4.4).

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use convoke_calls::Failure;
use convoke_calls::Revealed;
use convoke_calls::connection::{ClientAuth, OAuth2};
use reqwest::Method;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;
use url::{Url, form_urlencoded};

use super::credential::Secret;
use crate::net::{Clients, Net, Outgoing, ReplyLimit, origin, parse_url, secret_header};
use convoke_calls::Input;

const LARGEST_REPLY: usize = 64 * 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(15);
/// The lifetime assumed for a token that states none.
const USUAL_LIFE: Duration = Duration::from_secs(3600);
const LONGEST_LIFE: Duration = Duration::from_secs(86_400);
/// A token is replaced this long before its end, or at half of a shorter life.
const MARGIN: Duration = Duration::from_secs(60);

pub(super) struct Tokens {
    grant: OAuth2,
    url: Url,
    secret: Secret,
    clients: Clients,
    /// The token, and when to replace it. That is by the wall clock, which also runs while the
    /// process is frozen.
    kept: Mutex<Option<(SecretString, SystemTime)>>,
}

impl Tokens {
    pub fn new(grant: &OAuth2, secret: Secret, clients: &Clients) -> Result<Self, String> {
        let url = parse_url(&grant.token_url, "auth.token_url").map_err(|fault| fault.reason)?;
        Ok(Self {
            grant: grant.clone(),
            url,
            secret,
            clients: clients.clone(),
            kept: Mutex::default(),
        })
    }

    pub async fn current(&self) -> Result<SecretString, Failure> {
        // Held while asking, so that calls which start together share one token.
        let mut kept = self.kept.lock().await;
        let now = SystemTime::now();
        if let Some((token, _)) = kept.as_ref().filter(|(_, until)| now < *until) {
            return Ok(token.clone());
        }
        let secret = self.secret.read().await?;
        let (token, life) = self.ask(secret.expose_secret()).await?;
        *kept = Some((token.clone(), now + (life - MARGIN.min(life / 2))));
        Ok(token)
    }

    /// Does nothing if another call has already replaced `refused`.
    pub async fn discard(&self, refused: &str) {
        self.kept.lock().await.take_if(|(token, _)| token.expose_secret() == refused);
    }

    async fn ask(&self, secret: &str) -> Result<(SecretString, Duration), Failure> {
        let net = Net::new(&self.clients, ReplyLimit::new(LARGEST_REPLY, None));
        let silence = || Failure::retryable(format!("{} gave no token in time", origin(&self.url)));
        let answer = tokio::time::timeout(LONGEST_WAIT, net.fetch(self.request(secret)?)).await;
        let answer = answer.map_err(|_| silence())??;
        if !answer.status.is_success() {
            let failure = answer.failure(answer.is_transient(), "`auth.client_id` and its secret");
            return Err(net.censor(without(secret, failure)));
        }
        // A reply that holds no `access_token` is not quoted: it may hold one under another name.
        let reply = answer.json();
        let token = Input(&reply).text("access_token").ok_or_else(|| {
            let origin = origin(&self.url);
            Failure::retryable(format!("{origin} gave no `access_token`; check `auth.token_url`"))
        })?;
        let life = Input(&reply).number("expires_in").ok().flatten();
        let life = life.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok((token.trim().into(), life.unwrap_or(USUAL_LIFE).min(LONGEST_LIFE)))
    }

    fn request(&self, secret: &str) -> Result<Outgoing, Failure> {
        let OAuth2 { client_id, scopes, audience, client_auth, .. } = &self.grant;
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
        form.extend_pairs(audience.iter().map(|audience| ("audience", audience)));
        match client_auth {
            ClientAuth::Body => {
                form.append_pair("client_id", client_id).append_pair("client_secret", secret);
            }
            ClientAuth::Basic => {
                // Section 2.3.1 has both escaped before they are joined.
                let escaped = [client_id, secret].map(|text| {
                    String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()))
                });
                let basic = format!("Basic {}", BASE64_STANDARD.encode(escaped.join(":")));
                headers.insert(AUTHORIZATION, secret_header(&basic, "auth.secret")?);
            }
        }
        let get = Outgoing::get(self.url.clone(), headers);
        Ok(Outgoing { method: Method::POST, body: Some(form.finish()), ..get })
    }
}

fn without(secret: &str, mut failure: Failure) -> Failure {
    Revealed::of([secret].into_iter()).hide_in_text(&mut failure.reason);
    failure
}
