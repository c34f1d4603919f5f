//! Finding runs through the index.

use super::journal::Journal;
use super::{Runs, Visibility};
use crate::base::Error;
use crate::ports::{Field, Page, Search, Summary, Term};
use crate::views::summary;

impl Runs {
    pub async fn search(&self, search: &Search) -> Result<Page, Error> {
        let mut search = search.clone();
        if let Visibility::Namespace(namespace) = &self.visibility {
            search.terms.push(Term::one_of(Field::Namespace, [namespace.as_str()]));
        }
        Ok(self.shared.index.search(&search).await?)
    }

    /// Brings a summary into line with its run's log.
    pub async fn correct_summary(&self, listed: &Summary) -> Result<(), Error> {
        let fresh =
            |journal: &Journal| journal.exists().then(|| summary(&journal.run, journal.seq));
        let index = &self.shared.index;
        match self.peek(listed.run, fresh).await {
            Ok(Some(fresh)) => index.put(fresh).await?,
            Ok(None) => index.remove(listed.run).await?,
            Err(Error::Unreadable(why)) => {
                tracing::warn!(run = %listed.run, "the inbox leaves out a run: {why}");
                index.put(Summary { asks: None, ..listed.clone() }).await?;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
