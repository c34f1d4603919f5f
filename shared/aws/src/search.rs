//! A search. It goes through the runs by start time, until it has its page or meets a bound.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use convoke_runtime::ports::{Comparison, Field, Page, PortResult, Search, Summary, Term};
use convoke_runtime::views::Asks;
use convoke_runtime::{Millis, RunId};

use crate::index::partial_summary;
use crate::item::run_of;
use crate::scan::Scan;
use crate::table::Table;

const MOST_ENTRIES: usize = 20_000;
/// A search by text or label reads whole summaries, at ten times the price of an entry.
const MOST_SUMMARIES: usize = 5_000;
/// How many entries are looked at in a step. Up to so many runs, a search always counts all.
const ENTRIES_AT_ONCE: usize = 500;
const SUMMARIES_AT_ONCE: usize = 200;

impl Table {
    pub(crate) async fn find(&self, search: &Search) -> PortResult<Page> {
        let (matches, rest) = match named_runs(search) {
            Some(runs) => (self.matches_among(&runs, search).await?, None),
            None => self.matches_by_index(search).await?,
        };
        let Page { total, runs, .. } = search.page(matches);
        let runs: Vec<_> = runs.iter().map(|summary| summary.run).collect();
        let mut whole = self.summaries(&runs).await?;
        Ok(Page { total, runs: runs.iter().filter_map(|run| whole.remove(run)).collect(), rest })
    }

    /// Without their inputs and outputs, which only the page needs.
    async fn matches_among(&self, runs: &[RunId], search: &Search) -> PortResult<Vec<Summary>> {
        let found = self.summaries(runs).await?.into_values().filter(|it| search.matches(it));
        Ok(found.map(|it| Summary { input: String::new(), output: String::new(), ..it }).collect())
    }

    async fn matches_by_index(
        &self,
        search: &Search,
    ) -> PortResult<(Vec<Summary>, Option<Comparison>)> {
        let Some(started) = start_times(search) else { return Ok((Vec::new(), None)) };
        let mut by_facts = Search { text: None, ..search.clone() };
        by_facts.terms.retain(|term| !matches!(term.field, Field::Label(_)));
        let facts_suffice = by_facts.terms.len() == search.terms.len();
        let step = if by_facts == *search { ENTRIES_AT_ONCE } else { SUMMARIES_AT_ONCE };
        let shards = self.summary_shards(started, search.terms.iter().any(wants_only_asking));
        let mut scan = Scan::new(shards, search.descending);
        let (mut matches, mut seen, mut fetched) = (Vec::new(), BTreeSet::new(), 0);
        loop {
            let mut undecided = Vec::new();
            for entry in scan.next(step).await? {
                // The index may show a run in both shards while it moves between them.
                if !seen.insert(run_of(&entry)?) {
                    continue;
                }
                match partial_summary(&entry)? {
                    Some(it) if !by_facts.matches(&it) => {}
                    Some(it) if facts_suffice && search.matches(&it) => matches.push(it),
                    _ => undecided.push(run_of(&entry)?),
                }
            }
            matches.extend(self.matches_among(&undecided, search).await?);
            fetched += undecided.len();
            let has_page = search.sort == Field::Started
                && matches.len() > search.skip.saturating_add(search.most);
            let rest = scan.rest();
            if rest.is_none() || has_page || seen.len() >= MOST_ENTRIES || fetched >= MOST_SUMMARIES
            {
                return Ok((matches, rest));
            }
        }
    }
}

fn wants_only_asking(term: &Term) -> bool {
    let is_asking = |option: &String| Asks::ANYTHING.contains(&option.as_str());
    matches!(term, Term { field: Field::Asks, comparison: Comparison::OneOf(options) }
        if options.iter().all(is_asking))
}

/// The only runs that can match, if a term lists them.
fn named_runs(search: &Search) -> Option<Vec<RunId>> {
    search.terms.iter().find_map(|term| match term {
        Term { field: Field::Run, comparison: Comparison::OneOf(ids) } => {
            let runs: BTreeSet<RunId> = ids.iter().filter_map(|id| id.parse().ok()).collect();
            Some(runs.into_iter().collect())
        }
        _ => None,
    })
}

/// The start times that can match, if any can.
fn start_times(search: &Search) -> Option<RangeInclusive<Millis>> {
    let (mut first, mut last) = (0, Millis::MAX);
    for term in search.terms.iter().filter(|term| term.field == Field::Started) {
        match term.comparison {
            Comparison::Above(bound) => first = first.max(bound.checked_add(1)?),
            Comparison::Below(bound) => last = last.min(bound.checked_sub(1)?),
            Comparison::OneOf(_) | Comparison::Like(_) => {}
        }
    }
    (first <= last).then_some(first..=last)
}
