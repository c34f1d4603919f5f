//! Webhooks' signatures, all HMAC-SHA256: Standard Webhooks', GitHub's and Stripe's.

use base64::prelude::{BASE64_STANDARD, Engine};
use convoke_calls::Headers;
use convoke_engine::Millis;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use sha2::Sha256;

use crate::base::hash;
use crate::config::Scheme;

/// How far a signed time may be from ours, as the schemes' own libraries have it.
const TOLERANCE_SECONDS: u64 = 300;

pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    pub fn new(scheme: Scheme, secret: &SecretString) -> Result<Self, &'static str> {
        let text = secret.expose_secret().trim();
        let bytes = match scheme {
            Scheme::Standard => BASE64_STANDARD.decode(text.trim_start_matches("whsec_")).ok(),
            Scheme::Github | Scheme::Stripe => Some(text.as_bytes().to_vec()),
        };
        let key = bytes.filter(|it| !it.is_empty()).and_then(|it| Hmac::new_from_slice(&it).ok());
        key.map(Self).ok_or("must be Base64, such as `openssl rand -base64 32` prints")
    }

    fn over(&self, prefix: &str, body: &[u8]) -> Hmac<Sha256> {
        self.0.clone().chain_update(prefix).chain_update(body)
    }

    /// Standard Webhooks' three headers.
    pub fn sign(&self, id: &str, now: Millis, body: &[u8]) -> Headers {
        let time = (now / 1000).to_string();
        let tag = self.over(&format!("{id}.{time}."), body).finalize().into_bytes();
        let signature = format!("v1,{}", BASE64_STANDARD.encode(tag));
        let headers = [
            ("webhook-id", id.to_owned()),
            ("webhook-timestamp", time),
            ("webhook-signature", signature),
        ];
        headers.map(|(name, value)| (name.to_owned(), value)).into()
    }

    /// Gives the event's id, which is signed too, so that a copy cannot pass for a new event.
    pub fn verify<'h>(
        &self,
        scheme: Scheme,
        header: impl Fn(&str) -> Option<&'h str>,
        body: &[u8],
        now: Millis,
    ) -> Result<String, String> {
        let need = |name: &str| header(name).ok_or_else(|| format!("the header {name} is missing"));
        let check = |prefix: &str, tags: Vec<Vec<u8>>| {
            let mac = self.over(prefix, body);
            let is_signed = tags.iter().any(|tag| mac.clone().verify_slice(tag).is_ok());
            is_signed.then_some(()).ok_or("the signature is wrong: check the webhook's secret")
        };
        match scheme {
            Scheme::Standard => {
                // Svix, where this scheme began, still sends its own header names.
                let part = |name| {
                    header(&format!("svix-{name}"))
                        .map_or_else(|| need(&format!("webhook-{name}")), Ok)
                };
                let (id, time) = (part("id")?, part("timestamp")?);
                let tags = part("signature")?.split(' ').filter_map(|it| it.strip_prefix("v1,"));
                check(
                    &format!("{id}.{time}."),
                    tags.flat_map(|it| BASE64_STANDARD.decode(it)).collect(),
                )?;
                check_time(time, now).map(|()| id.to_owned())
            }
            Scheme::Github => {
                let tag = need("x-hub-signature-256")?.strip_prefix("sha256=");
                check("", tag.into_iter().flat_map(hex::decode).collect())?;
                // The id is the body's hash, since X-GitHub-Delivery is not signed.
                Ok(hash(body))
            }
            Scheme::Stripe => {
                let parts = need("stripe-signature")?.split(',').map(str::trim);
                let time = parts.clone().find_map(|it| it.strip_prefix("t=")).unwrap_or_default();
                let tags = parts.filter_map(|it| it.strip_prefix("v1="));
                check(&format!("{time}."), tags.flat_map(hex::decode).collect())?;
                let event: Value = serde_json::from_slice(body).unwrap_or_default();
                check_time(time, now)
                    .map(|()| event["id"].as_str().map_or_else(|| hash(body), str::to_owned))
            }
        }
    }
}

fn check_time(seconds: &str, now: Millis) -> Result<(), String> {
    match seconds.parse::<u64>() {
        Ok(seconds) if seconds.abs_diff(now / 1000) <= TOLERANCE_SECONDS => Ok(()),
        _ => Err(format!(
            "the signed time is over {TOLERANCE_SECONDS} s from this server's: sign it afresh, in seconds"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are those of GitHub's "Validating webhook deliveries".
    #[test]
    fn githubs_own_example_is_accepted_and_no_other_body() {
        let key = SigningKey::new(Scheme::Github, &"It's a Secret to Everybody".into()).unwrap();
        let header = |_: &str| {
            Some("sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17")
        };
        assert!(key.verify(Scheme::Github, header, b"Hello, World!", 0).is_ok());
        assert!(key.verify(Scheme::Github, header, b"Hello, World?", 0).is_err());
    }
}
