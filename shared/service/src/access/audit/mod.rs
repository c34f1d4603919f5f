//! Who registered, controlled or approved what. A request is recorded before it is carried out, and
//! its result after, so that a crash between the two leaves the request on record. Each has a
//! document of its own, at a place that a counter gives. Some places stay empty.

mod entry;
mod pages;

use std::sync::Arc;

use convoke_engine::RunId;
use convoke_runtime::base::Clock;
use convoke_runtime::stores::{Amendable, AuditedValues, BusyLedger, Change, Ledger};
use convoke_runtime::{Error, Identity, Runtime};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub use self::entry::{AuditEntry, Detail};
use self::entry::{ERASED, Mask};
use self::pages::Pages;

const LONGEST_TEXT: usize = 1_000;
const AT_ONCE: usize = 64;

/// The place of a recorded request whose result is still to be recorded.
#[derive(Clone, Copy)]
pub struct RequestId(u64);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Places(u64);

#[derive(Clone, Serialize, Deserialize)]
struct TakePlace;

impl Amendable for Places {
    type Change = TakePlace;
}

impl Change<Places> for TakePlace {
    type Answer = u64;

    fn apply(&self, taken: &mut Places) -> u64 {
        taken.0 += 1;
        taken.0 - 1
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    entry: AuditEntry,
    /// The run that keeps the rest of its detail.
    values_in: Option<RunId>,
}

pub struct AuditLog {
    caller: Arc<Identity>,
    key: String,
    ledger: Arc<Ledger>,
    busy_ledger: Arc<BusyLedger>,
    values: AuditedValues,
    clock: Clock,
}

impl AuditLog {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            key: format!("log/{}", caller.namespace.qualify("audit")),
            ledger: runtime.ledger(),
            busy_ledger: runtime.busy_ledger(),
            values: runtime.audited_values(),
            clock: runtime.clock(),
        }
    }

    pub async fn record_request(&self, request: &str) -> Result<RequestId, Error> {
        let entry = AuditEntry {
            number: 0,
            at: self.clock.now(),
            actor: self.caller.actor.clone(),
            credential: self.caller.credential.clone(),
            request: clip(request),
            status: None,
            detail: None,
        };
        let place = self.busy_ledger.change(&self.places_key(), TakePlace).await?;
        let stored = Some(Stored { entry, values_in: None });
        self.revise(place, |it| it.clone_from(&stored)).await.map(|()| RequestId(place))
    }

    pub async fn record_result(
        &self,
        RequestId(place): RequestId,
        status: u16,
        detail: Option<&Detail>,
    ) -> Result<(), Error> {
        // A refused request may name a run that is not there, and would never take them away.
        let values = detail.and_then(|it| it.values.as_ref()).filter(|_| status < 400);
        if let Some((run, values)) = values {
            self.values.add(*run, place, &clip(values)).await?;
        }
        let answer = |found: &mut Option<Stored>| {
            if let Some(Stored { entry, values_in }) = found {
                (entry.status, entry.detail) = (Some(status), detail.map(|it| clip(&it.text)));
                *values_in = values.map(|(run, _)| *run);
            }
        };
        self.revise(place, answer).await
    }

    /// Takes a word out of every entry from number `from` on. Gives the next if the time runs out.
    pub(crate) async fn mask(
        &self,
        word: &str,
        from: u64,
        until: Instant,
    ) -> Result<Option<u64>, Error> {
        let (pages, end) = self.extent().await?;
        let (mask, mut numbers) = (Mask { word, eraser: &self.caller.actor }, from..end);
        let mask_one = async |number: u64| match number.checked_sub(pages.count) {
            Some(place) => {
                self.revise(place, |it| it.iter_mut().for_each(|it| mask.entry(&mut it.entry)))
                    .await
            }
            None => pages.mask(number, &mask).await,
        };
        while !numbers.is_empty() {
            try_join_all(Vec::from_iter(numbers.by_ref().take(AT_ONCE).map(&mask_one))).await?;
            if Instant::now() >= until {
                return Ok(numbers.next());
            }
        }
        Ok(None)
    }

    /// The namespace's entries, newest first.
    pub async fn entries(
        &self,
        before: Option<u64>,
        most: usize,
    ) -> Result<Vec<AuditEntry>, Error> {
        let (pages, end) = self.extent().await?;
        let (before, mut entries) = (before.unwrap_or(end).min(end), Vec::new());
        let mut numbers = (pages.count..before).rev().peekable();
        while entries.len() < most && numbers.peek().is_some() {
            let next = numbers.by_ref().take(AT_ONCE.min(most - entries.len()));
            let reads = Vec::from_iter(next.map(|number| self.entry(number - pages.count, number)));
            entries.extend(try_join_all(reads).await?.into_iter().flatten());
        }
        entries.extend(pages.entries(before, most - entries.len()).await?);
        Ok(entries)
    }

    async fn entry(&self, place: u64, number: u64) -> Result<Option<AuditEntry>, Error> {
        let Some(Stored { mut entry, values_in }) = self.revise(place, |it| it.clone()).await?
        else {
            return Ok(None);
        };
        if let Some((run, text)) = values_in.zip(entry.detail.as_mut()) {
            let values = self.values.of(run, place).await?;
            text.extend([", ", values.as_deref().unwrap_or(ERASED)]);
        }
        Ok(Some(AuditEntry { number, ..entry }))
    }

    /// The old pages, and the number after the last entry's.
    async fn extent(&self) -> Result<(Pages<'_>, u64), Error> {
        let pages = Pages::open(&self.ledger, &self.key).await?;
        let end = pages.count + self.busy_ledger.read::<Places>(&self.places_key()).await?.0;
        Ok((pages, end))
    }

    async fn revise<T>(
        &self,
        place: u64,
        change: impl Fn(&mut Option<Stored>) -> T,
    ) -> Result<T, Error> {
        self.ledger.revise(&format!("{}/entry/{place}", self.key), change).await
    }

    fn places_key(&self) -> String {
        format!("{}/places", self.key)
    }
}

fn clip(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}
