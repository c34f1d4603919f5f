//! Each issuer's signing keys, fetched again when they expire or a token names an unknown one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// A key that the issuer has withdrawn is accepted for this long at most.
const KEPT_FOR: Duration = Duration::from_secs(600);
/// Tokens with made-up key ids cause no more than one fetch in this time.
const BETWEEN_FETCHES: Duration = Duration::from_secs(5);

/// An issuer's keys, or why they could not be fetched.
type Keys = Result<Vec<Jwk>, String>;

/// Each issuer has its own lock, so that a slow one holds up only its own tokens.
#[derive(Debug, Default)]
pub(super) struct KeyCache(Mutex<HashMap<String, Arc<Mutex<Option<Cached>>>>>);

#[derive(Debug)]
struct Cached {
    keys: Keys,
    fetched_at: Instant,
    tried_at: Instant,
}

impl Cached {
    fn new(keys: Keys) -> Self {
        Self { keys, fetched_at: Instant::now(), tried_at: Instant::now() }
    }

    fn find(&self, id: Option<&str>) -> Result<Option<Jwk>, String> {
        let is_named = |key: &&Jwk| id.is_none() || key.common.key_id.as_deref() == id;
        Ok(self.keys.as_ref()?.iter().find(is_named).cloned())
    }
}

impl KeyCache {
    /// With no `id`, gives the issuer's first key. `fetch` is awaited only if it is needed.
    pub async fn find(
        &self,
        issuer: &str,
        id: Option<&str>,
        fetch: impl Future<Output = Keys>,
    ) -> Result<Option<Jwk>, String> {
        let slot = self.0.lock().await.entry(issuer.to_owned()).or_default().clone();
        let mut slot = slot.lock().await;
        let Some(cached) = slot.as_mut().filter(|it| it.fetched_at.elapsed() < KEPT_FOR) else {
            return slot.insert(Cached::new(fetch.await)).find(id);
        };
        let found = cached.find(id);
        if matches!(found, Ok(Some(_))) || cached.tried_at.elapsed() < BETWEEN_FETCHES {
            return found;
        }
        // Set first, since the fetch is dropped if the caller hangs up.
        cached.tried_at = Instant::now();
        match fetch.await {
            // The known keys stay valid through an outage.
            Err(_) if cached.keys.is_ok() => cached.tried_at = Instant::now(),
            keys => *cached = Cached::new(keys),
        }
        cached.find(id)
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::pin::pin;

    use futures_util::FutureExt;
    use serde_json::json;
    use tokio::time::advance;

    use super::*;

    fn key(id: &str) -> Jwk {
        serde_json::from_value(json!({"kty": "RSA", "kid": id, "n": "AQAB", "e": "AQAB"})).unwrap()
    }

    /// Looks for `id` while the issuer publishes `keys`. It fails the test if it has to wait.
    fn find(cache: &KeyCache, id: &str, keys: Keys) -> Result<Option<Jwk>, String> {
        cache.find("issuer", Some(id), ready(keys)).now_or_never().unwrap()
    }

    fn down() -> Keys {
        Err("down".into())
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_key_is_found_after_a_pause_and_a_withdrawn_one_expires() {
        let cache = KeyCache::default();
        assert_eq!(find(&cache, "old", Ok(vec![key("old")])), Ok(Some(key("old"))));
        assert_eq!(find(&cache, "new", Ok(vec![key("new")])), Ok(None));
        advance(BETWEEN_FETCHES).await;
        assert_eq!(find(&cache, "new", Ok(vec![key("new")])), Ok(Some(key("new"))));
        advance(KEPT_FOR).await;
        assert_eq!(find(&cache, "new", Ok(vec![])), Ok(None));
    }

    #[tokio::test(start_paused = true)]
    async fn known_keys_outlast_an_outage_until_they_expire() {
        let cache = KeyCache::default();
        find(&cache, "a", Ok(vec![key("a")])).unwrap();
        advance(BETWEEN_FETCHES).await;
        assert_eq!(find(&cache, "unknown", down()), Ok(None));
        assert_eq!(find(&cache, "a", down()), Ok(Some(key("a"))));
        advance(KEPT_FOR - BETWEEN_FETCHES).await;
        assert_eq!(find(&cache, "a", down()), Err("down".into()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_that_hangs_up_during_a_fetch_loses_no_keys_and_counts_as_a_fetch() {
        let cache = KeyCache::default();
        find(&cache, "a", Ok(vec![key("a")])).unwrap();
        advance(BETWEEN_FETCHES).await;
        assert_eq!(cache.find("issuer", Some("b"), pending()).now_or_never(), None);
        assert_eq!(find(&cache, "a", down()), Ok(Some(key("a"))));
        assert_eq!(find(&cache, "b", Ok(vec![key("b")])), Ok(None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_issuer_holds_up_no_other() {
        let cache = KeyCache::default();
        let mut slow = pin!(cache.find("slow issuer", None, pending()));
        assert_eq!(slow.as_mut().now_or_never(), None);
        assert_eq!(find(&cache, "a", Ok(vec![key("a")])), Ok(Some(key("a"))));
    }
}
