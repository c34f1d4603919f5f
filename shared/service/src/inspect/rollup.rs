//! What the trees under listed runs have cost and wait for, from the index alone.

use std::collections::HashMap;

use convoke_engine::{RunId, Usage};
use convoke_runtime::Error;
use convoke_runtime::ports::{Comparison, Field, Search, Summary, Term};

use super::trees::Trees;

const MOST_RUNS_BELOW: usize = 1_000;

/// Of a run and all under it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rollup {
    pub usage: Usage,
    pub is_asking: bool,
    /// There may be more runs under it than were counted.
    pub is_partial: bool,
}

impl Rollup {
    fn add(&mut self, run: &Summary) {
        self.usage = run.costs.iter().map(|cost| cost.usage).fold(self.usage, Usage::plus);
        self.is_asking |= run.asks.is_some();
    }
}

impl Trees {
    /// One for each listed run, in its order. It takes a search for each level.
    pub async fn rollups(&self, listed: &[Summary]) -> Result<Vec<Rollup>, Error> {
        let mut rollups = vec![Rollup::default(); listed.len()];
        rollups.iter_mut().zip(listed).for_each(|(rollup, run)| rollup.add(run));
        // Each run of the level, with the places of the listed runs that it counts for.
        let mut level: HashMap<RunId, Vec<usize>> =
            listed.iter().enumerate().map(|(place, run)| (run.run, vec![place])).collect();
        let earliest = listed.iter().map(|run| run.started).min().unwrap_or_default();
        let mut room = MOST_RUNS_BELOW;
        while !level.is_empty() {
            let terms = vec![Term::one_of(Field::Origin, level.keys())];
            let search = Search {
                terms,
                text: None,
                sort: Field::Started,
                descending: false,
                skip: 0,
                most: room,
            };
            // Clocks differ a little, so a child may seem older than its parent.
            let since = Comparison::Above(earliest.saturating_sub(1_000));
            let page = self.runs.search(&search.among(Some(since))).await?;
            let is_cut = page.rest.is_some() || page.total > page.runs.len() as u64;
            level.values().flatten().for_each(|&place| rollups[place].is_partial |= is_cut);
            room = room.saturating_sub(page.runs.len());
            let counted = |child: &Summary| {
                let places = level.get(&child.origin?)?;
                places.iter().for_each(|&place| rollups[place].add(child));
                Some((child.run, places.clone()))
            };
            level = page.runs.iter().filter_map(counted).collect();
        }
        Ok(rollups)
    }
}
