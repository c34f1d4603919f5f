//! What this process has learnt of agents' routes. Losing it costs a request or two.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use convoke_calls::{Failure, RunId};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::card;
use super::routes::Routes;
use super::target::Target;
use crate::connections::Link;

const MOST_AGENTS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const KEPT: Duration = Duration::from_secs(300);
/// How long routes are cached when the agent's card could not be fetched just now.
const KEPT_IN_DOUBT: Duration = Duration::from_secs(2);

type Entry = Arc<tokio::sync::Mutex<Option<(Routes, Instant)>>>;

pub(super) struct Directory(Mutex<LruCache<RunId, Entry>>);

impl Default for Directory {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_AGENTS)))
    }
}

impl Directory {
    pub async fn routes(&self, link: &Link<'_>, target: &Target<'_>) -> Result<Routes, Failure> {
        let entry = self.entry(target);
        // Held while fetching the card, so that the branches of a wide FORK_JOIN share one request.
        let mut entry = entry.lock().await;
        if let Some((routes, _)) = entry.as_ref().filter(|(_, stale)| Instant::now() < *stale) {
            return Ok(routes.clone());
        }
        let (card, is_sure) = match target.names_card() {
            true => (Some(card::search(link, target).await?), true),
            false => card::try_usual_place(link, target).await,
        };
        let routes = match entry.take() {
            // Keep the earlier routes, which may be from a card in an unusual place. If they fail,
            // the card is searched for again.
            Some((earlier, _)) if card.is_none() => earlier,
            _ => Routes::of(target, card.as_ref(), target.names_card())?,
        };
        *entry =
            Some((routes.clone(), Instant::now() + if is_sure { KEPT } else { KEPT_IN_DOUBT }));
        Ok(routes)
    }

    pub async fn correct(&self, target: &Target<'_>, routes: Routes) {
        *self.entry(target).lock().await = Some((routes, Instant::now() + KEPT));
    }

    fn entry(&self, target: &Target) -> Entry {
        self.0.lock().get_or_insert(target.key(), Entry::default).clone()
    }
}
