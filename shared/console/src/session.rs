//! Sessions. The cookie is the visitor's credential and an expiry, sealed, so no server stores one.
//! The credential is checked at each request, so a session ends when its key is revoked.

use axum::http::header::COOKIE;
use axum::http::{HeaderMap, HeaderValue};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use convoke_api::Settings;
use convoke_api::gate::{Answer, Fault};
use convoke_runtime::Millis;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SystemRandom, generate};
use secrecy::ExposeSecret;

const LASTS_SECONDS: u64 = 12 * 3600;
/// Browsers silently drop a longer cookie.
const LONGEST_COOKIE: usize = 4096;

pub(crate) struct Sessions {
    key: LessSafeKey,
    /// The cookie's name. Each deployment has its own, since deployments on one host share cookies.
    name: String,
}

impl Sessions {
    pub fn new(settings: &Settings) -> Option<Self> {
        let api_key = settings.api_key.as_ref()?.expose_secret();
        let root =
            hmac::Key::new(hmac::HMAC_SHA256, settings.self_token.expose_secret().as_bytes());
        let derive = |purpose: &str| hmac::sign(&root, format!("{purpose}\n{api_key}").as_bytes());
        let key = UnboundKey::new(&CHACHA20_POLY1305, derive("session key").as_ref()).ok()?;
        let name = format!("convoke-{:.8}", BASE64_URL_SAFE_NO_PAD.encode(derive("session name")));
        Some(Self { key: LessSafeKey::new(key), name })
    }

    /// The `Set-Cookie` that begins a session.
    pub fn begin(&self, credential: &str, now: Millis, is_https: bool) -> Answer<String> {
        let nonce: [u8; NONCE_LEN] = random()?;
        let mut sealed = format!("{} {credential}", now + LASTS_SECONDS * 1000).into_bytes();
        self.key
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::empty(),
                &mut sealed,
            )
            .map_err(|_| Fault::internal("the session could not be sealed"))?;
        let value = BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat());
        if self.name.len() + value.len() >= LONGEST_COOKIE {
            return Err(Fault::invalid("that token is too long for a cookie: sign in with a key"));
        }
        Ok(self.cookie(&value, LASTS_SECONDS, is_https))
    }

    pub fn end(&self, is_https: bool) -> String {
        self.cookie("", 0, is_https)
    }

    /// With no `Path` it holds for the folder of `/sign-in`, whatever the base path is.
    fn cookie(&self, value: &str, seconds: u64, is_https: bool) -> String {
        let secure = if is_https { "; Secure" } else { "" };
        format!("{}={value}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}", self.name)
    }

    /// The `Authorization` that the request's session stands for.
    pub fn credential(&self, headers: &HeaderMap, now: Millis) -> Option<HeaderValue> {
        let lines = headers
            .get_all(COOKIE)
            .into_iter()
            .map(|line| String::from_utf8_lossy(line.as_bytes()));
        lines.into_iter().find_map(|line| {
            let cookies = line.split(';').filter_map(|cookie| cookie.trim().split_once('='));
            cookies
                .filter(|(name, _)| *name == self.name)
                .find_map(|(_, value)| self.open(value, now))
        })
    }

    fn open(&self, value: &str, now: Millis) -> Option<HeaderValue> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(value).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut()?;
        let plain = self
            .key
            .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed)
            .ok()?;
        let (expires, credential) = str::from_utf8(plain).ok()?.split_once(' ')?;
        bearer(credential).filter(|_| expires.parse().is_ok_and(|expires: Millis| now < expires))
    }
}

pub(crate) fn bearer(credential: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {credential}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn random() -> Answer<[u8; NONCE_LEN]> {
    let drawn = generate(&SystemRandom::new());
    Ok(drawn.map_err(|_| Fault::internal("the system gave no random numbers"))?.expose())
}
