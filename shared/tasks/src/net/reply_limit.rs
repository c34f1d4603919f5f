//! How large a reply may be.

use convoke_calls::Failure;
use convoke_plan::{check_value_count, footprint};

/// In a small worker, a reply that is dense with values may take this many times the limit.
const MOST_GROWTH: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct ReplyLimit {
    pub bytes: usize,
    is_workers: bool,
}

impl ReplyLimit {
    pub fn new(stated: usize, workers: Option<usize>) -> Self {
        let workers = workers.filter(|it| *it < stated);
        Self { bytes: workers.unwrap_or(stated), is_workers: workers.is_some() }
    }

    pub fn times(self, factor: usize) -> Self {
        Self { bytes: self.bytes.saturating_mul(factor), ..self }
    }

    /// For JSON that is about to be parsed. `source` names whose it is.
    pub fn check_whole(self, source: &str, json: &[u8]) -> Result<(), Failure> {
        let what = format!("the reply from {source}");
        if self.is_workers && footprint(json) > self.bytes.saturating_mul(MOST_GROWTH) {
            let why = format!("{what} has too many values; ask for less, or raise WorkerMemory");
            return Err(Failure::terminal(why).lost());
        }
        check_value_count(&what, json, self.bytes).map_err(Failure::terminal)
    }

    pub fn exceeded(self, source: &str) -> Failure {
        let cure = if self.is_workers { "raise WorkerMemory" } else { "for a link" };
        let limit = self.bytes;
        Failure::terminal(format!(
            "the reply from {source} is over the limit of {limit} bytes; ask for less, or {cure}"
        ))
        .lost()
    }
}
