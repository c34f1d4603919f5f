//! Finding runs, and the totals of their costs, through the index.

use std::ops::RangeInclusive;
use std::time::Duration;

use convoke_engine::RunId;
use tokio::time::Instant;

use super::journal::Journal;
use super::{Runs, Visibility};
use crate::base::Error;
use crate::ports::{Cost, Field, Page, Search, Summary, Term};
use crate::views::summary;

/// API Gateway gives up after 29 s.
const LONGEST_SEARCH: Duration = Duration::from_secs(15);

impl Runs {
    pub async fn search(&self, search: &Search) -> Result<Page, Error> {
        let mut search = search.clone();
        if let Visibility::Namespace(namespace) = &self.visibility {
            search.terms.push(Term::one_of(Field::Namespace, [namespace.as_str()]));
        }
        Ok(self.shared.index.search(&search).await?)
    }

    /// For a reply that cannot say that it is partial: it looks at every run, or fails.
    pub async fn search_all(&self, search: &Search) -> Result<Page, Error> {
        let until = Instant::now() + LONGEST_SEARCH;
        let first = self.search(search).await?;
        if first.rest.is_none() {
            return Ok(first);
        }
        let most = search.skip.saturating_add(search.most);
        let from_top = Search { skip: 0, most, ..search.clone() };
        let mut all = if search.skip == 0 { first } else { self.search(&from_top).await? };
        while let Some(rest) = all.rest {
            if Instant::now() >= until {
                return Err(Error::Invalid(format!(
                    "there are more runs than can be looked through in {} s: use \
                     /api/workflow/search, which goes on where it stopped, or set a retention",
                    LONGEST_SEARCH.as_secs()
                )));
            }
            let next = self.search(&from_top.among(Some(rest))).await?;
            let runs = from_top.page([all.runs, next.runs].concat()).runs;
            all = Page { total: all.total + next.total, runs, rest: next.rest };
        }
        Ok(Page { total: all.total, ..search.page(all.runs) })
    }

    /// Brings a summary into line with its run's log.
    pub async fn correct_summary(&self, listed: &Summary) -> Result<(), Error> {
        match self.relist(listed.run).await {
            Err(Error::Unreadable(why)) => {
                tracing::warn!(run = %listed.run, "the inbox leaves out a run: {why}");
                Ok(self.shared.index.put(Summary { asks: None, ..listed.clone() }).await?)
            }
            other => other,
        }
    }

    /// After a start that was awaited. If this is not reached, the run's first nudge lists it.
    pub async fn list_if_open(&self, id: RunId) -> Result<(), Error> {
        match self.cached(id, |it| it.run.status.is_final()) {
            Some(true) => Ok(()),
            _ => self.relist(id).await,
        }
    }

    pub(crate) async fn relist(&self, id: RunId) -> Result<(), Error> {
        let index = &self.shared.index;
        let fresh = |it: &Journal| {
            it.exists().then(|| (summary(&it.run, it.seq), it.run.start.forked_from))
        };
        let Some((fresh, original)) = self.peek(id, fresh).await? else {
            return Ok(index.remove(id).await?);
        };
        // Release 0.1.0 noted no forks.
        if let Some(original) = original {
            self.note_fork(original.run, id).await?;
        }
        Ok(index.put(fresh).await?)
    }

    /// What was spent under the label stays in the totals, under none.
    pub async fn drop_label(&self, key: &str, value: &str) -> Result<(), Error> {
        let Visibility::Namespace(namespace) = &self.visibility else { return Ok(()) };
        Ok(self.shared.index.drop_label(namespace.as_str(), key, value).await?)
    }

    pub async fn totals(&self, days: RangeInclusive<u64>) -> Result<Vec<Cost>, Error> {
        let Visibility::Namespace(namespace) = &self.visibility else { return Ok(Vec::new()) };
        Ok(self.shared.index.totals(namespace.as_str(), days).await?)
    }
}
