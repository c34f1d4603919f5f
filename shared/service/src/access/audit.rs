//! Who registered, controlled or approved what. A request is recorded before it is carried out, and
//! its result after, so that a crash between the two leaves the request on record.

use std::collections::HashMap;
use std::sync::Arc;

use convoke_engine::Millis;
use convoke_runtime::base::{Clock, decode, encode};
use convoke_runtime::ports::Documents;
use convoke_runtime::stores::Ledger;
use convoke_runtime::{Error, Identity, Runtime};
use futures_util::future::try_join_all;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use uuid::Uuid;

/// Lines in one document. The newest page is rewritten with each line, so it is kept small.
const PAGE: usize = 16;
const LONGEST_TEXT: usize = 1_000;
const MASKED_AT_ONCE: usize = 32;
const ERASED: &str = "[erased]";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// Give the lowest as `before` to read on.
    #[serde(default)]
    pub number: u64,
    pub at: Millis,
    pub actor: String,
    /// The id of the key, or the token's issuer.
    pub credential: Option<String>,
    /// The method and the path.
    pub request: String,
    /// The HTTP status. Without one, the request may or may not have taken effect.
    pub status: Option<u16>,
    /// What it was about, where the path does not say.
    pub detail: Option<String>,
}

/// A recorded request whose result is still to be recorded.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId(Uuid);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
    Asked(RequestId, AuditEntry),
    Answered(RequestId, u16, Option<String>),
}

impl Line {
    /// Nobody can take their own name out.
    fn mask(&mut self, word: &str, eraser: &str) {
        match self {
            Self::Asked(_, entry) => {
                if entry.actor == word && word != eraser {
                    entry.actor = ERASED.to_owned();
                }
                // The method and `api` come first, and then what kind of thing it was about.
                let segment = |(place, it)| match place > 2
                    && percent_decode_str(it).decode_utf8_lossy() == word
                {
                    true => ERASED,
                    false => it,
                };
                entry.request =
                    Vec::from_iter(entry.request.split('/').enumerate().map(segment)).join("/");
            }
            Self::Answered(_, _, detail) => *detail = detail.as_deref().map(|it| without(it, word)),
        }
    }
}

/// It leaves the longer words and ids that only hold `word`.
fn without(text: &str, word: &str) -> String {
    let goes_on =
        |next: Option<char>| next.is_some_and(|it| it.is_alphanumeric() || "-_".contains(it));
    let (mut masked, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(word) {
        let (before, after) = (&text[..at], &text[at + word.len()..]);
        if !goes_on(before.chars().next_back()) && !goes_on(after.chars().next()) {
            masked.extend([&text[copied..at], ERASED]);
            copied = at + word.len();
        }
    }
    masked + &text[copied..]
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Newest {
    page: u64,
    lines: Vec<Line>,
}

pub struct AuditLog {
    caller: Arc<Identity>,
    ledger: Arc<Ledger>,
    documents: Arc<dyn Documents>,
    clock: Clock,
}

impl AuditLog {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            ledger: runtime.ledger(),
            documents: runtime.documents(),
            clock: runtime.clock(),
        }
    }

    pub async fn record_request(&self, request: &str) -> Result<RequestId, Error> {
        let (id, who) = (RequestId(Uuid::new_v4()), &self.caller);
        let (actor, credential, request) =
            (who.actor.clone(), who.credential.clone(), clip(request));
        let entry = AuditEntry {
            number: 0,
            at: self.clock.now(),
            actor,
            credential,
            request,
            status: None,
            detail: None,
        };
        self.add_line(Line::Asked(id, entry)).await.map(|()| id)
    }

    pub async fn record_result(
        &self,
        id: RequestId,
        status: u16,
        detail: Option<&str>,
    ) -> Result<(), Error> {
        self.add_line(Line::Answered(id, status, detail.map(clip))).await
    }

    async fn add_line(&self, line: Line) -> Result<(), Error> {
        let (key, mut filed) = (self.caller.namespace.qualify("audit"), None);
        loop {
            // Gives a full page, which must be filed before the next is begun.
            let add = |newest: &mut Newest| {
                if filed == Some(newest.page) {
                    *newest = Newest { page: newest.page + 1, lines: Vec::new() };
                }
                if newest.lines.len() < PAGE && !newest.lines.contains(&line) {
                    newest.lines.push(line.clone());
                }
                (!newest.lines.contains(&line)).then(|| newest.clone())
            };
            let Some(full) = self.ledger.revise(&format!("log/{key}"), add).await? else {
                return Ok(());
            };
            // A conflict means that another writer has filed these same lines.
            let _ =
                self.documents.put(&format!("log/{key}/{}", full.page), 0, encode(&full)?).await?;
            filed = Some(full.page);
        }
    }

    /// Takes a word out of every line from page `from` on. Gives the next page if the time runs out.
    pub(crate) async fn mask(
        &self,
        word: &str,
        from: u64,
        until: Instant,
    ) -> Result<Option<u64>, Error> {
        let key = format!("log/{}", self.caller.namespace.qualify("audit"));
        let mask = |page: &mut Newest| {
            page.lines.iter_mut().for_each(|line| line.mask(word, &self.caller.actor));
            page.page
        };
        let mut pages = from..=self.ledger.revise(&key, mask).await?;
        while !pages.is_empty() {
            let keys = Vec::from_iter(
                pages.by_ref().take(MASKED_AT_ONCE).map(|page| format!("{key}/{page}")),
            );
            try_join_all(keys.iter().map(|key| self.ledger.revise(key, mask))).await?;
            if Instant::now() >= until {
                return Ok(pages.next());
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
        let read = async |key: String| match self.documents.get(&key).await? {
            Some(document) => decode::<Newest>("the audit log", &document.body),
            None => Ok(Newest::default()),
        };
        let key = format!("log/{}", self.caller.namespace.qualify("audit"));
        let (newest, before) = (read(key.clone()).await?, before.unwrap_or(u64::MAX));
        let (mut entries, mut results) = (Vec::new(), HashMap::new());
        // A result follows its request closely, so a few later pages are enough to find it.
        for page in (0..=newest.page.min(before / PAGE as u64 + 8)).rev() {
            let lines = if page == newest.page {
                newest.clone()
            } else {
                read(format!("{key}/{page}")).await?
            }
            .lines;
            for (index, line) in lines.into_iter().enumerate().rev() {
                let number = page * PAGE as u64 + index as u64;
                match line {
                    Line::Answered(id, status, detail) => {
                        drop(results.insert(id, (status, detail)))
                    }
                    Line::Asked(id, entry) if number < before && entries.len() < most => {
                        let (status, detail) = results.remove(&id).unzip();
                        entries.push(AuditEntry {
                            number,
                            status,
                            detail: detail.flatten(),
                            ..entry
                        });
                    }
                    Line::Asked(..) => {}
                }
            }
            if entries.len() == most {
                break;
            }
        }
        Ok(entries)
    }
}

fn clip(text: &str) -> String {
    text.chars().take(LONGEST_TEXT).collect()
}
