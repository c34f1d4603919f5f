//! Storing an export's entries. Every request is safe to repeat.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use convoke_engine::Run;
use convoke_runtime::base::{Clock, hash};
use convoke_runtime::limits::Budgets;
use convoke_runtime::ports::{Claim, Claims, Documents, Written, claim_key};
use convoke_runtime::runs::{Imported, Presence, Runs, another_writer};
use convoke_runtime::stores::Catalog;
use convoke_runtime::{Error, Identity, Runtime, Settings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::file::{Entry, RunEntry, ThreadEntry, as_invalid, check_export_format};
use super::freeze::LONGEST_REQUEST;

/// Some of an entry that is too large for one request.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ImportPart")]
pub struct Part {
    /// In Base64.
    pub data: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Import {
    /// From the file's first line.
    pub format: u32,
    /// The ids of the parts that the entry begins with, in order.
    #[serde(default)]
    pub parts: Vec<String>,
    /// The rest of the entry, in Base64.
    pub data: String,
    /// Take an open run although it was not frozen at its source.
    #[serde(default)]
    pub resume_copies: bool,
}

fn from_base64(data: &str) -> Result<Vec<u8>, Error> {
    BASE64_STANDARD
        .decode(data)
        .map_err(|why| Error::Invalid(format!("`data` is not Base64: {why}")))
}

pub struct Imports {
    caller: Arc<Identity>,
    runs: Runs,
    catalog: Arc<Catalog>,
    budgets: Budgets,
    documents: Arc<dyn Documents>,
    claims: Arc<dyn Claims>,
    settings: Arc<Settings>,
    clock: Clock,
}

impl Imports {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self {
            caller: Arc::clone(caller),
            runs: runtime.runs(&caller.namespace),
            catalog: runtime.catalog(),
            budgets: runtime.budgets(),
            documents: runtime.documents(),
            claims: runtime.claims(),
            settings: runtime.settings(),
            clock: runtime.clock(),
        }
    }

    /// Keeps the part until its entry is imported, and gives its id.
    pub async fn import_part(&self, part: &Part) -> Result<String, Error> {
        let body = from_base64(&part.data)?;
        let id = hash(&body);
        let (documents, key) = (&self.documents, self.part_key(&id));
        // Release 0.1.0 left an empty one.
        let version = documents.get(&key).await?.map_or(0, |it| it.version);
        // A conflict means that another import of the same entry is under way.
        let _ = documents.put(&key, version, body).await?;
        Ok(id)
    }

    pub async fn import(&self, import: &Import) -> Result<Imported, Error> {
        let imported = self.import_entry(import).await;
        if imported.as_ref().map_or_else(Error::is_refusal, |done| *done != Imported::Partly) {
            for part in &import.parts {
                self.documents.delete(&self.part_key(part)).await?;
            }
        }
        imported
    }

    fn part_key(&self, id: &str) -> String {
        format!("part/{}", hash(self.caller.namespace.qualify(id).as_bytes()))
    }

    async fn import_entry(&self, import: &Import) -> Result<Imported, Error> {
        check_export_format(import.format)?;
        let mut line = Vec::new();
        for id in &import.parts {
            let part = self.documents.get(&self.part_key(id)).await?;
            let missing = || Error::Conflict("a part is not here: import the file again".into());
            line.extend(part.filter(|it| !it.body.is_empty()).ok_or_else(missing)?.body);
            self.settings.limits.check_history(line.len()).map_err(Error::Invalid)?;
        }
        line.extend(from_base64(&import.data)?);
        match Entry::read(&line)? {
            Entry::Blob { body, .. } => {
                self.catalog.store(body.get().into()).await.map(|_| Imported::Stored)
            }
            Entry::Run(entry) => self.import_run(&entry, import.resume_copies).await,
            Entry::Thread(entry) if entry.namespace != self.caller.namespace => {
                Err(Error::Forbidden(format!(
                    "a thread is of the namespace \"{}\": import it with a key of that one",
                    entry.namespace
                )))
            }
            Entry::Thread(entry) => self.import_thread(&entry).await.map(|()| Imported::Stored),
            Entry::ConvokeExport { .. } | Entry::End { .. } => {
                Err(Error::Invalid("only a file's runs, threads and blobs are imported".to_owned()))
            }
        }
    }

    /// Into the caller's namespace.
    pub async fn import_thread(&self, entry: &ThreadEntry) -> Result<(), Error> {
        let id = entry.thread.id(&self.caller.namespace, &entry.flow);
        self.runs.threads().import(id, entry.erased, &entry.events).await
    }

    async fn import_run(&self, entry: &RunEntry, resumes_copies: bool) -> Result<Imported, Error> {
        let (id, run, history) = (entry.id, entry.replay()?, entry.history()?);
        self.check_belongs(&run).await?;
        if entry.is_open_copy(&run) && !resumes_copies {
            return Err(Error::Conflict(format!(
                "run {id} is open and was copied, not moved, so it may still go on at its source"
            )));
        }
        self.check_pins(&run).await.map_err(as_invalid)?;
        match self.runs.import(id, &history, LONGEST_REQUEST).await? {
            Imported::Stored => {}
            other => return Ok(other),
        }
        if let Some(original) = run.start.forked_from {
            self.runs.note_fork(original.run, id).await?;
        }
        self.import_outcomes(entry).await?;
        self.import_balances(entry).await.map(|()| Imported::Stored)
    }

    /// The run, and each that it would report to or charge, must be in the caller's namespace.
    async fn check_belongs(&self, run: &Run) -> Result<(), Error> {
        let (id, ours) = (run.id, &self.caller.namespace);
        if run.namespace() != ours {
            return Err(Error::Forbidden(format!(
                "run {id} is of the namespace \"{}\": import it with a key of that one, not of \"{ours}\"",
                run.namespace()
            )));
        }
        let foreign = || Error::Forbidden(format!("run {id} is tied to a run outside \"{ours}\""));
        let holders = run.inheritance.accounts.iter().map(|account| account.id.run());
        let above = run.start.parent.into_iter().chain(run.start.origin).map(|it| Some(it.run));
        for other in holders.chain(above).filter(|other| *other != Some(id)) {
            if self.runs.presence(other.ok_or_else(foreign)?).await? == Presence::Foreign {
                return Err(foreign());
            }
        }
        Ok(())
    }

    async fn check_pins(&self, run: &Run) -> Result<(), Error> {
        self.catalog.plan_of(&run.start).await?;
        if !run.is_over() {
            for hash in self.catalog.release(&run.start.release).await?.definitions() {
                self.catalog.fetch::<serde::de::IgnoredAny>(hash).await?;
            }
        }
        Ok(())
    }

    async fn import_outcomes(&self, entry: &RunEntry) -> Result<(), Error> {
        let (claims, now) = (&self.claims, self.clock.now());
        for (&call, outcome) in &entry.outcomes {
            let key = claim_key(entry.id, call);
            let written = match claims.take(&key, "import", now, now).await? {
                Claim::Taken | Claim::Retaken => {
                    claims.record(&key, "import", outcome.get().into()).await?
                }
                Claim::Done(_) => Written::Done,
                Claim::Held => Written::Conflict,
            };
            if written == Written::Conflict {
                return Err(another_writer(entry.id));
            }
        }
        Ok(())
    }

    /// A later entry's balance replaces an earlier one's. The balance of a run that is live here is
    /// left alone.
    async fn import_balances(&self, entry: &RunEntry) -> Result<(), Error> {
        for (account, balance) in &entry.balances {
            let Some(run) = account.run() else { continue };
            let takes_it = match self.runs.presence(run).await? {
                Presence::Frozen => true,
                Presence::Absent => self.budgets.balance(account).await? == Default::default(),
                Presence::Live | Presence::Foreign => false,
            };
            if takes_it {
                self.budgets.set_balance(account, balance).await?;
            }
        }
        Ok(())
    }
}
