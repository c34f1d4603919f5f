//! Reading a caller's runs. It changes none.

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{Run, RunId};
use convoke_plan::Plan;
use convoke_runtime::feed::{Detail, Feed, Feeds};
use convoke_runtime::ports::{Page, Search};
use convoke_runtime::runs::Runs;
use convoke_runtime::views::Sight;
use convoke_runtime::{Error, Identity, Runtime};

use super::commits::{CommitView, commit_page};

pub struct Reader {
    runs: Runs,
    feeds: Feeds,
}

impl Reader {
    pub(crate) fn new(runtime: &Runtime, caller: &Arc<Identity>) -> Self {
        Self { runs: runtime.runs(&caller.namespace), feeds: runtime.feeds(&caller.namespace) }
    }

    /// Looks at a run's present state, and its plan.
    pub async fn read<T>(
        &self,
        id: RunId,
        look: impl FnOnce(&Run, &Plan) -> T,
    ) -> Result<T, Error> {
        self.runs.read(id, look).await
    }

    /// As `read`, but see `Runs::glance`.
    pub async fn glance<T>(
        &self,
        id: RunId,
        look: impl FnMut(&Run, &Plan) -> T,
    ) -> Result<T, Error> {
        self.runs.glance(id, look).await
    }

    /// Waits until `is_ready` holds or the time is up, and returns whether it held.
    pub async fn wait(
        &self,
        id: RunId,
        longest: Duration,
        is_ready: impl FnMut(&Run) -> bool,
    ) -> Result<bool, Error> {
        self.runs.wait(id, longest, is_ready).await
    }

    /// All that the run and those under it write and do.
    pub fn feed(&self, id: RunId) -> Feed {
        self.feeds.follow(id, Sight::Whole, Detail::Work)
    }

    pub async fn search(&self, search: &Search) -> Result<Page, Error> {
        self.runs.search(search).await
    }

    /// See `Runs::search_all`.
    pub async fn search_all(&self, search: &Search) -> Result<Page, Error> {
        self.runs.search_all(search).await
    }

    /// The run that started this one, if it is still there.
    pub async fn origin(&self, id: RunId) -> Result<Option<RunId>, Error> {
        self.runs.origin(id).await
    }

    pub async fn forks(&self, id: RunId) -> Result<Vec<RunId>, Error> {
        self.runs.forks_of(id).await
    }

    /// From number `from` on. Only an empty page means that there are no more.
    pub async fn commits(
        &self,
        id: RunId,
        from: u64,
        most: usize,
    ) -> Result<Vec<CommitView>, Error> {
        commit_page(&self.runs, id, from, most).await
    }
}
