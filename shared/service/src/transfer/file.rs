//! An export file: one JSON entry a line. It is stored data, so add to it but never change a meaning.

use std::collections::BTreeMap;

use convoke_engine::{AccountId, CallNo, Namespace, Recalled, Run, RunId, ThreadName};
use convoke_plan::TaskDefs;
use convoke_runtime::Error;
use convoke_runtime::base::{decode, hash};
use convoke_runtime::limits::Balance;
use convoke_runtime::runs::{Commit, Journal};
use convoke_runtime::stores::{RecordedReply, Release, Thread, ThreadEvent};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub const EXPORT_FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The first line.
    ConvokeExport {
        format: u32,
    },
    /// A definition or a release, byte for byte. It comes before the runs that pin it.
    Blob {
        hash: String,
        body: Box<RawValue>,
    },
    Run(RunEntry),
    /// It comes after its runs, so that it has all that they remember.
    Thread(ThreadEntry),
    /// The last line, which tells a whole file from one that was cut short.
    End {
        runs: usize,
    },
}

#[derive(Serialize, Deserialize)]
pub struct RunEntry {
    pub id: RunId,
    /// It is frozen at its source, with no call in flight.
    pub moved: bool,
    /// Those that hold events, as they are stored.
    pub commits: Vec<Box<RawValue>>,
    /// The recorded outcomes of calls that were made, but are not yet in the commits.
    pub(super) outcomes: BTreeMap<CallNo, Box<RawValue>>,
    /// Of each budget that the run is under.
    pub(super) balances: BTreeMap<AccountId, Balance>,
}

#[derive(Serialize, Deserialize)]
pub struct ThreadEntry {
    pub namespace: Namespace,
    pub flow: String,
    #[serde(flatten)]
    pub thread: ThreadName,
    /// How many commits came before `events`, and were erased.
    pub(super) erased: u64,
    pub(super) events: Vec<ThreadEvent>,
}

impl ThreadEntry {
    pub fn id(&self) -> RunId {
        self.thread.id(&self.namespace, &self.flow)
    }

    /// Gives one of its runs what that remembers.
    pub fn recall(&self, run: &mut Run) {
        let thread = Thread::of(self.erased, self.events.iter().cloned());
        run.memory = Recalled(run.recalls().map(|commits| thread.memory(commits).into()));
    }
}

pub fn check_export_format(found: u32) -> Result<(), Error> {
    if (1..=EXPORT_FORMAT).contains(&found) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the export has format {found}, and this Convoke reads formats 1 to {EXPORT_FORMAT}; upgrade Convoke"
    )))
}

/// The hashes of a run's release, and of its definition unless it holds that itself.
pub fn pins(run: &Run) -> impl Iterator<Item = &str> {
    let definition = run.start.source.is_none().then_some(run.start.definition.as_str());
    definition.into_iter().chain([run.start.release.as_str()]).filter(|it| !it.is_empty())
}

/// The hashes of the definitions in a release.
pub fn definitions_in(release: &RawValue) -> Result<Vec<String>, Error> {
    let release: Release = decode("a release", release.get().as_bytes()).map_err(as_invalid)?;
    Ok(release.definitions().map(str::to_owned).collect())
}

/// The TaskDefs in a release.
pub fn task_defs_in(release: &RawValue) -> Result<TaskDefs, Error> {
    let release: Release = decode("a release", release.get().as_bytes()).map_err(as_invalid)?;
    Ok((*release.task_defs).clone())
}

/// Data that cannot be read here came from the caller, so it is invalid input and no store fault.
pub(super) fn as_invalid(error: Error) -> Error {
    match error {
        Error::Unreadable(why) => Error::Invalid(why),
        other => other,
    }
}

impl Entry {
    /// A blob must also be what its hash names.
    pub fn read(line: &[u8]) -> Result<Self, Error> {
        match decode("the entry", line).map_err(as_invalid)? {
            Self::Blob { hash: named, body } if hash(body.get().as_bytes()) != named => {
                Err(Error::Invalid(format!("the definition or release {named} has been altered")))
            }
            entry => Ok(entry),
        }
    }
}

impl RunEntry {
    /// The run that the commits fold to, once all of the entry has been checked.
    pub fn replay(&self) -> Result<Run, Error> {
        let id = self.id;
        let refuse = |why: &str| Err(Error::Invalid(format!("run {id} {why}")));
        let (mut journal, mut namespace) = (Journal::new(id), None);
        for commit in self.history()? {
            journal.fold_commit(&commit, &[]).map_err(as_invalid)?;
            if commit.events.is_empty() || !journal.run.is_started() {
                return refuse("has a commit with no events, or one before its start");
            }
            let present = journal.run.namespace();
            if namespace.get_or_insert_with(|| present.clone()) != present {
                return refuse("changes its namespace");
            }
        }
        let run = journal.run;
        if !run.is_started() {
            return refuse("has no commits");
        }
        for (call, outcome) in &self.outcomes {
            let what = format!("an outcome of run {id}");
            RecordedReply::read(&what, outcome.get().as_bytes()).map_err(as_invalid)?;
            if !run.calls.contains_key(call) {
                return refuse("has an outcome of a call that it does not wait for");
            }
        }
        let is_above = |id: &AccountId| run.inheritance.accounts.iter().any(|it| it.id == *id);
        if !self.balances.keys().all(is_above) {
            return refuse("has the balance of a budget that it is not under");
        }
        Ok(run)
    }

    /// Whether it would go on here although it may still go on at its source.
    pub fn is_open_copy(&self, run: &Run) -> bool {
        !self.moved && !run.is_over()
    }

    /// The commits with only their times and events, since all else is about their old store.
    pub(super) fn history(&self) -> Result<Vec<Commit<'static>>, Error> {
        let bare = |body: &str| -> Result<_, Error> {
            let commit = Commit::read(self.id, body.as_bytes()).map_err(as_invalid)?;

            Ok(Commit::resting(commit.at, commit.events))
        };
        self.commits.iter().map(|body| bare(body.get())).collect()
    }
}
