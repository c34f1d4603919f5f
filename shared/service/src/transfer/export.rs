//! A run's entries, in pieces that fit through any gateway.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use convoke_engine::{CallNo, Millis, Run, RunId};
use convoke_runtime::base::{Clock, decode, encode, hash};
use convoke_runtime::limits::Budgets;
use convoke_runtime::ports::{Claim, Claims, claim_key};
use convoke_runtime::runs::Runs;
use convoke_runtime::stores::Catalog;
use convoke_runtime::stores::PricedReply;
use convoke_runtime::{Error, Identity, Runtime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::file::{Entry, RunEntry, ThreadEntry, pins};

/// In Base64 it takes 4 MiB, and Lambda carries 6.
const PIECE_BYTES: usize = 3 << 20;

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "ExportPiece")]
pub struct Piece {
    /// The length of the whole entry, in bytes.
    pub length: usize,
    /// Of the whole entry. Pieces with different digests do not belong together.
    pub digest: String,
    /// In Base64.
    pub data: String,
}

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Run,
    /// The hash of a definition or a release that the run pins.
    Blob(&'a str),
    Thread,
}

pub(super) struct Recorded {
    pub outcomes: BTreeMap<CallNo, Box<RawValue>>,
    /// No worker holds a lease.
    pub is_settled: bool,
}

pub(super) fn claimed_calls(run: &Run) -> Vec<CallNo> {
    run.calls.iter().filter(|(_, call)| call.intent.may_be_claimed()).map(|(&it, _)| it).collect()
}

pub struct Exports {
    runs: Runs,
    catalog: Arc<Catalog>,
    budgets: Budgets,
    claims: Arc<dyn Claims>,
    clock: Clock,
}

impl Exports {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            runs: runtime.runs(&caller.namespace),
            catalog: runtime.catalog(),
            budgets: runtime.budgets(),
            claims: runtime.claims(),
            clock: runtime.clock(),
        }
    }

    /// From byte `from` of the run's entry, or of that of something which it needs.
    pub async fn export(&self, id: RunId, wanted: Wanted<'_>, from: usize) -> Result<Piece, Error> {
        let line = encode(&match wanted {
            Wanted::Run => Entry::Run(self.run_entry(id).await?),
            Wanted::Blob(hash) => self.blob_entry(id, hash).await?,
            Wanted::Thread => Entry::Thread(self.thread_entry(id).await?),
        })?;
        let rest = line.get(from..).unwrap_or_default();
        let data = BASE64_STANDARD.encode(&rest[..rest.len().min(PIECE_BYTES)]);
        Ok(Piece { length: line.len(), digest: hash(&line), data })
    }

    async fn blob_entry(&self, id: RunId, hash: &str) -> Result<Entry, Error> {
        let look = |run: &Run| (pins(run).any(|it| it == hash), run.start.release.clone());
        let (is_pinned, release) = self.runs.read(id, |run, _| look(run)).await?;
        if !is_pinned && self.catalog.release(&release).await?.definitions().all(|it| it != hash) {
            return Err(Error::NotFound(format!("run {id} pins no such definition or release")));
        }
        Ok(Entry::Blob { hash: hash.to_owned(), body: self.catalog.fetch(hash).await? })
    }

    async fn thread_entry(&self, id: RunId) -> Result<ThreadEntry, Error> {
        let look = |run: &Run, _: &_| {
            let (namespace, flow) = (run.namespace().clone(), run.start.name.clone());
            let thread = run.start.thread.clone()?.thread;
            Some(ThreadEntry { namespace, flow, thread, erased: 0, events: Vec::new() })
        };
        let missing = || Error::NotFound(format!("run {id} is in no thread"));
        let entry = self.runs.read(id, look).await?.ok_or_else(missing)?;
        let thread = self.runs.threads().read(entry.id()).await?;
        Ok(ThreadEntry {
            erased: thread.erased,
            events: thread.events().cloned().collect(),
            ..entry
        })
    }

    async fn run_entry(&self, id: RunId) -> Result<RunEntry, Error> {
        let (journal, history) = self.runs.history(id).await?;
        let run = &journal.run;
        // No lease has expired at time 0, so exporting a run that is not frozen takes none from a
        // worker.
        let now = if journal.is_frozen { self.clock.now() } else { 0 };
        let Recorded { outcomes, is_settled } =
            recorded(&*self.claims, id, claimed_calls(run), now).await?;
        let mut balances = BTreeMap::new();
        for account in &run.inheritance.accounts {
            balances.insert(account.id.clone(), self.budgets.balance(&account.id).await?);
        }
        let commits = history.iter().map(|body| decode("a commit", body));
        let commits = commits.collect::<Result<_, _>>()?;
        Ok(RunEntry { id, moved: journal.is_frozen && is_settled, commits, outcomes, balances })
    }
}

pub(super) async fn recorded(
    claims: &dyn Claims,
    id: RunId,
    calls: Vec<CallNo>,
    now: Millis,
) -> Result<Recorded, Error> {
    let mut recorded = Recorded { outcomes: BTreeMap::new(), is_settled: true };
    for call in calls {
        // Take the claim with a lease that has already expired, so that no worker is kept out.
        let outcome = match claims.take(&claim_key(id, call), "export", now, 0).await? {
            Claim::Taken => continue,
            Claim::Held => {
                recorded.is_settled = false;
                continue;
            }
            // The doubt goes with the run.
            Claim::Retaken => encode(&PricedReply::unpriced_doubt())?,
            Claim::Done(outcome) => outcome,
        };
        let what = format!("a recorded outcome of run {id}");
        recorded.outcomes.insert(call, decode(&what, &outcome)?);
    }
    Ok(recorded)
}
