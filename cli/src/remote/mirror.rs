//! A server's runs as this process folds them from their events, so a look fetches only what is new.

use std::collections::HashMap;

use convoke_runtime::{Plan, Run, RunId};
use convoke_service::inspect::CommitView;

use super::Remote;
use crate::progress::Runs;
use crate::stop::Stop;

pub struct Mirror<'a> {
    server: &'a Remote,
    /// Each with the number of its next commit.
    runs: HashMap<RunId, (Run, u64)>,
}

impl<'a> Mirror<'a> {
    pub fn of(server: &'a Remote) -> Self {
        Self { server, runs: HashMap::new() }
    }

    /// The run as it stands now. `each` sees the commits that are new.
    pub async fn catch_up(
        &mut self,
        id: RunId,
        mut each: impl FnMut(&CommitView) -> Result<(), Stop>,
    ) -> Result<&Run, Stop> {
        let (run, next) = self.runs.entry(id).or_insert_with(|| (Run::new(id), 0));
        loop {
            let (path, query) =
                (["workflow", &id.to_string(), "events"], [("from", next.to_string())]);
            let page: Vec<CommitView> = self.server.get(&path, &query).await?;
            if page.is_empty() {
                return Ok(run);
            }
            for commit in page {
                commit.fold_into(run)?;
                each(&commit)?;
                *next = commit.number + 1;
            }
        }
    }
}

impl Runs for Mirror<'_> {
    async fn look<T>(
        &mut self,
        id: RunId,
        look: impl FnOnce(&Run, Option<&Plan>) -> T,
    ) -> Result<T, Stop> {
        self.catch_up(id, |_| Ok(())).await.map(|run| look(run, None))
    }
}
