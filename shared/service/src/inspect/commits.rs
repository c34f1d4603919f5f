//! A run's raw events.

use convoke_engine::{Event, Millis, Run, RunId};
use convoke_runtime::Error;
use convoke_runtime::runs::{Commit, Runs};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A page ends once it has this many bytes, so that it fits through any gateway.
const PAGE_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Commit")]
pub struct CommitView {
    /// From 0. A commit with no events is left out.
    pub number: u64,
    pub at: Millis,
    /// In the present format, whichever they are stored in. Later releases add kinds and fields.
    pub events: Vec<Value>,
}

impl CommitView {
    pub fn fold_into(&self, run: &mut Run) -> Result<(), Error> {
        let id = run.id;
        let unreadable = |why: String| Error::unreadable(format!("the log of run {id}"), why);
        self.events.iter().try_for_each(|event| {
            let event = Event::deserialize(event);
            let event = event.map_err(|why| unreadable(format!("{why}; upgrade Convoke")))?;
            run.fold(&event, self.at).map_err(|why| unreadable(why.to_string()))
        })
    }
}

pub(super) async fn commit_page(
    runs: &Runs,
    id: RunId,
    mut from: u64,
    most: usize,
) -> Result<Vec<CommitView>, Error> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    loop {
        let stored = runs.stored_commits(id, from, PAGE_BYTES).await?;
        for body in &stored.bodies {
            bytes += body.len();
            if page.len() >= most || bytes > PAGE_BYTES && !page.is_empty() {
                return Ok(page);
            }
            let commit = Commit::read(id, body)?;
            if !commit.events.is_empty() {
                let events = commit.events.iter().map(|event| json!(event)).collect();
                page.push(CommitView { number: from, at: commit.at, events });
            }
            from += 1;
        }
        if !stored.has_more {
            return Ok(page);
        }
    }
}
