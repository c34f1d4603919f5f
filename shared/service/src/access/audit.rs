//! Who registered, controlled or approved what. A request is recorded before it is carried out, and
//! its result after, so that a crash between the two leaves the request on record.

use std::collections::HashMap;
use std::sync::Arc;

use convoke_engine::Millis;
use convoke_runtime::base::{Clock, decode, encode};
use convoke_runtime::ports::Documents;
use convoke_runtime::stores::Ledger;
use convoke_runtime::{Error, Identity, Runtime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Lines in one document. The newest page is rewritten with each line, so it is kept small.
const PAGE: usize = 16;
const LONGEST_TEXT: usize = 1_000;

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
