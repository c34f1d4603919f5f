//! Folded runs, kept so that a transaction reads only the commits that it has not seen.

use std::sync::Arc;

use convoke_engine::{CallNo, Outcome, RunId, Usage};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};

use super::journal::Journal;
use crate::config::Small;

/// Cache sizes in bytes of log; a folded run takes several times that in memory. Idle runs get
/// little, as few are needed again soon. Each shelf keeps its newest run however large that is.
const BUSY_BYTES: usize = 64 << 20;
const IDLE_BYTES: usize = 256 << 10;
/// The sooner a run that has ended is dropped, the likelier its memory is still in the CPU's cache for the next.
const ENDED_BYTES: usize = 32 << 10;
const LEAST_WEIGHT: usize = 1 << 10;
/// A run this large is slow to load again, so it counts as busy while it is open.
const HEAVY_BYTES: usize = 32 << 10;

/// What came of a call.
#[derive(Clone)]
pub(crate) struct CallResult {
    pub call: CallNo,
    pub outcome: Outcome,
    pub spent: Option<Usage>,
}

/// A result, and the way to tell its worker that it is in the log.
pub(super) type Report = (Arc<CallResult>, oneshot::Sender<()>);

pub(super) struct Slot {
    /// Taken out while it is being changed, so that work cut short leaves nothing half done.
    pub journal: tokio::sync::Mutex<Option<Journal>>,
    /// Signalled after each commit that this process makes.
    pub commits: watch::Sender<()>,
    /// Signalled when this process kills the run.
    pub killed: Notify,
    /// The results that wait for a transaction.
    pub reports: Mutex<Vec<Report>>,
    pub reported: Notify,
    /// Held by the worker that commits the reports.
    pub reporter: tokio::sync::Mutex<()>,
}

#[derive(Clone, Copy)]
struct Size {
    weight: usize,
    footprint: usize,
}

struct Shelf {
    slots: LruCache<RunId, (Arc<Slot>, Size)>,
    weight: usize,
    footprint: usize,
    budget: usize,
}

impl Shelf {
    fn new(budget: usize) -> Self {
        Self { slots: LruCache::unbounded(), weight: 0, footprint: 0, budget }
    }

    fn take(&mut self, run: RunId) -> Option<Arc<Slot>> {
        let (slot, size) = self.slots.pop(&run)?;
        self.weight -= size.weight;
        self.footprint -= size.footprint;
        Some(slot)
    }

    fn put(&mut self, run: RunId, slot: Arc<Slot>, size: Size) {
        self.slots.put(run, (slot, size));
        self.weight += size.weight;
        self.footprint += size.footprint;
        // A few evictions are enough, since every `put` tries some.
        for _ in 0..8.min(self.slots.len() - 1) {
            let Some((&oldest, &(ref slot, Size { weight, .. }))) =
                self.slots.peek_lru().filter(|_| self.weight > self.budget)
            else {
                return;
            };
            let is_in_use = Arc::strong_count(slot) > 1;
            if is_in_use {
                self.slots.promote(&oldest);
            } else if let Some(large) = self.take(oldest).filter(|_| weight >= HEAVY_BYTES) {
                // Freeing it takes long enough to hold up the commit that evicts it.
                tokio::task::spawn_blocking(move || drop(large));
            }
        }
    }
}

// The places of the shelves.
const BUSY: usize = 0;
const IDLE: usize = 1;
const ENDED: usize = 2;

pub(super) struct Cache {
    shelves: Mutex<[Shelf; 3]>,
}

impl Cache {
    pub fn new(small: Option<Small>) -> Self {
        let busy = small.map_or(BUSY_BYTES, |it| it.cached_bytes.min(BUSY_BYTES));
        Self { shelves: Mutex::new([busy, IDLE_BYTES, ENDED_BYTES].map(Shelf::new)) }
    }

    pub fn slot(&self, run: RunId) -> Arc<Slot> {
        let mut shelves = self.shelves.lock();
        if let Some((slot, _)) = shelves.iter_mut().find_map(|shelf| shelf.slots.get(&run)) {
            return Arc::clone(slot);
        }
        let slot = Arc::new(Slot {
            journal: None.into(),
            commits: watch::Sender::new(()),
            killed: Notify::new(),
            reports: Mutex::default(),
            reported: Notify::new(),
            reporter: ().into(),
        });
        shelves[IDLE].put(run, Arc::clone(&slot), Size { weight: LEAST_WEIGHT, footprint: 0 });
        slot
    }

    /// The sum of the busy runs' footprints.
    pub fn footprint(&self) -> usize {
        self.shelves.lock()[BUSY].footprint
    }

    /// Moves the journal's slot to the right shelf, and records its present size.
    pub fn reweigh(&self, journal: &Journal) {
        let (run, mut shelves) = (journal.run.id, self.shelves.lock());
        if let Some(slot) = shelves.iter_mut().find_map(|shelf| shelf.take(run)) {
            let is_heavy = journal.bytes >= HEAVY_BYTES && !journal.is_resting;
            let is_busy = journal.run.is_busy() && !journal.is_removed && !journal.is_frozen;
            let shelf = match is_heavy || is_busy {
                true => BUSY,
                // A large one would stay as the newest there, while another is built.
                false if journal.run.is_over() && journal.bytes < ENDED_BYTES => ENDED,
                false => IDLE,
            };
            // A run that only waits can be evicted.
            let footprint = if is_busy { journal.footprint } else { 0 };
            let size = Size { weight: journal.loaded_bytes().max(LEAST_WEIGHT), footprint };
            shelves[shelf].put(run, slot, size);
        }
    }
}
