//! A caller's tasks, the most recently changed first.

use convoke_a2a::{Code, Error, Listing, TaskPage};
use convoke_engine::{Millis, Run, RunId};
use convoke_plan::Plan;
use convoke_runtime::ports::{Comparison, Field, Search, Term};
use futures_util::future::try_join_all;

use super::exchange::Exchange;

/// A task's place in the order. A page's token is the place of its last task.
type Place = (Millis, RunId);

impl Exchange {
    pub async fn list(&self, listing: &Listing) -> Result<TaskPage, Error> {
        let after = listing.page_token.as_deref().map(read_token).transpose()?;
        let (search, page_size) = (self.search_for(listing), listing.page_size);
        let (total, mut places) = self.places(search, after, page_size + 1).await?;
        let has_more = places.len() > page_size;
        places.truncate(page_size);
        let view = |run: &Run, _: &Plan| {
            let mut task = self.task(run, listing.history_length);
            task.artifacts.retain(|_| listing.with_artifacts);
            task
        };
        let tasks = try_join_all(places.iter().map(|&(_, id)| self.runs.find(id, view))).await?;
        // The index may be behind the logs.
        let tasks = (tasks.into_iter().flatten())
            .filter(|task| listing.state.is_none_or(|state| state == task.status.state));
        let next_token = places.last().filter(|_| has_more).map(|(at, id)| format!("{at}.{id}"));
        Ok(TaskPage { tasks: tasks.collect(), next_token, page_size, total })
    }

    fn search_for(&self, listing: &Listing) -> Search {
        let equal = [
            (Field::Client, Some(self.client())),
            (Field::Name, Some(self.agent.plan.name.clone())),
            (Field::ContextId, listing.context_id.clone()),
            (Field::State, listing.state.map(|state| state.name().to_owned())),
        ];
        let equal = (equal.into_iter()).filter_map(|(field, it)| Some(Term::one_of(field, [it?])));
        let since = listing.since.map(|at| changed(Comparison::Above(at.saturating_sub(1))));
        let terms = equal.chain(since).collect();
        Search { terms, text: None, sort: Field::Changed, descending: true, skip: 0, most: 0 }
    }

    /// How many tasks match in all, and `wanted` or more of those that come after a place.
    async fn places(
        &self,
        mut search: Search,
        after: Option<Place>,
        wanted: usize,
    ) -> Result<(u64, Vec<Place>), convoke_runtime::Error> {
        let mut total = None;
        if let Some((at, _)) = after {
            total = Some(self.runs.search_all(&search).await?.total);
            search.terms.push(changed(Comparison::Below(at.saturating_add(1))));
        }
        // The last page's last task matches again, and so may others of the same millisecond.
        search.most = wanted + 1;
        let mut places = Vec::new();
        loop {
            let page = self.runs.search_all(&search).await?;
            let total = *total.get_or_insert(page.total);
            let found = page.runs.iter().map(|it| (it.changed, it.run));
            places.extend(found.filter(|&place| after.is_none_or(|after| place < after)));
            if places.len() >= wanted || page.runs.len() < search.most {
                return Ok((total, places));
            }
            search.skip += search.most;
        }
    }
}

fn changed(comparison: Comparison) -> Term {
    Term { field: Field::Changed, comparison }
}

fn read_token(token: &str) -> Result<Place, Error> {
    let place = token.split_once('.').and_then(|(at, id)| at.parse().ok().zip(id.parse().ok()));
    let why = "`pageToken` must be the `nextPageToken` of the page before";
    place.ok_or_else(|| Error::new(Code::INVALID_PARAMS, why))
}
