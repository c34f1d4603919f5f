//! How many runs are committing side by side. A sync writes several pages whatever it holds, so in a
//! crowd a commit waits a moment for others. A run on its own never waits.

use std::num::NonZeroUsize;
use std::time::Duration;

use convoke_runtime::RunId;
use lru::LruCache;

use crate::database::Pace;

const LONGEST_WAIT: Duration = Duration::from_millis(2);
/// A commit waits for this share of the crowd, so that the rest keep the cores busy meanwhile.
const SHARE: u64 = 3;
const MOST_COMPANY: u64 = 16;
/// With more calls in flight, the async threads have other work to do during a sync.
const FEW_CALLS: usize = 4;
const REMEMBERED_RUNS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(255);

pub(crate) struct Crowd {
    appends: u64,
    /// The number of each run's last append.
    last: LruCache<RunId, u64>,
    /// How many appends of others came between the last two of one run.
    size: u64,
}

impl Default for Crowd {
    fn default() -> Self {
        Self { appends: 0, last: LruCache::new(REMEMBERED_RUNS), size: 0 }
    }
}

impl Crowd {
    /// For this run's next append.
    pub fn pace(&mut self, run: RunId, calls_in_flight: usize) -> Pace {
        self.appends += 1;
        self.size = match self.last.put(run, self.appends) {
            Some(before) => self.appends - before,
            // A first commit tells nothing, and what was known grows old.
            None => self.size * 7 / 8,
        };
        Pace {
            wait: LONGEST_WAIT,
            company: (self.size / SHARE).min(MOST_COMPANY) as usize,
            may_block: self.size <= 1 && calls_in_flight <= FEW_CALLS,
        }
    }
}

#[cfg(test)]
mod tests {
    use convoke_runtime::contract::run;

    use super::*;

    #[test]
    fn only_runs_that_overlap_wait_for_each_other() {
        let mut crowd = Crowd::default();
        let mut company = |number: usize| crowd.pace(run(number), 0).company;
        assert!((0..40).all(|commit| company(commit / 4) <= 1));
        assert_eq!((0..90).map(|commit| company(100 + commit % 30)).last(), Some(10));
        assert_eq!((200..220).map(company).last(), Some(0));
    }

    #[test]
    fn only_a_run_on_its_own_with_few_calls_may_block_its_thread() {
        let mut crowd = Crowd::default();
        let mut may_block = |number, calls| crowd.pace(run(number), calls).may_block;
        assert_eq!([may_block(0, 0), may_block(0, 2), may_block(0, 50)], [true, true, false]);
        may_block(1, 0);
        assert!(!may_block(0, 0));
    }
}
