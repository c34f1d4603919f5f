//! How a function divides its memory.

use convoke_runtime::config::Small;

/// From this size on, a function takes on any work.
const LARGE: usize = 2048 << 20;

#[derive(Clone, Copy)]
pub enum Kind {
    Gateway,
    /// The worker of light calls, which has ten at once and hands over what is too large.
    SmallWorker,
    /// There is no larger function that it could hand over to.
    Large,
}

#[derive(Clone, Copy)]
pub(crate) struct Memory {
    bytes: usize,
    kind: Kind,
}

impl Memory {
    pub fn from_env(kind: Kind) -> Self {
        let mebibytes = std::env::var("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").ok();
        let bytes = mebibytes.and_then(|it| it.parse::<usize>().ok()).map_or(LARGE, |it| it << 20);
        Self { bytes, kind: if bytes < LARGE { kind } else { Kind::Large } }
    }

    pub fn for_expressions(self) -> u64 {
        let part = if matches!(self.kind, Kind::Large) { 2 } else { 4 };
        (self.bytes / part) as u64
    }

    /// For a reply, or anything that is stored.
    pub fn largest_body(self) -> Option<usize> {
        matches!(self.kind, Kind::SmallWorker).then_some(self.bytes / 32)
    }

    pub fn small(self) -> Option<Small> {
        let largest_run = match self.kind {
            Kind::Gateway => usize::MAX,
            Kind::SmallWorker => self.bytes / 256,
            Kind::Large => return None,
        };
        Some(Small { cached_bytes: self.bytes / 64, largest_run })
    }
}
