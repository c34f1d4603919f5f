//! A thread, as its log has it: whose turn it is, and what the turns so far have left.

use std::collections::HashSet;
use std::sync::Arc;

use convoke_engine::{Memory, RunId, TurnRecord};
use serde::{Deserialize, Serialize};

/// These are stored: add to them, but never change a meaning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadEvent {
    /// The run waits for a turn. `attempt` counts how often it has.
    Joined { run: RunId, attempt: u32 },
    /// With no record, it left before its turn came.
    Left { run: RunId, attempt: u32, record: Option<TurnRecord> },
    /// Where every copy of a message goes: to this question, or else into a turn of its own.
    /// `message` is the id that such a turn has.
    Routed { message: RunId, to: Option<Asker> },
    /// This run's turn is erased, and so are the summaries that came after it.
    Forgot { run: RunId },
    /// All before this is erased.
    Erased,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Asker {
    pub run: RunId,
    /// The id of its question. Once that is closed it stays so, and so no copy can answer the next.
    pub question: String,
}

#[derive(Clone, Default)]
pub struct Thread {
    /// How many commits come before `events`, all of them erased.
    pub erased: u64,
    /// One for each commit, with its size.
    pub(super) events: Vec<(Arc<ThreadEvent>, usize)>,
}

impl Thread {
    pub fn of(erased: u64, events: impl Iterator<Item = ThreadEvent>) -> Self {
        Self { erased, events: events.map(|event| (Arc::new(event), 0)).collect() }
    }

    pub fn commits(&self) -> u64 {
        self.erased + self.events.len() as u64
    }

    pub(super) fn bytes(&self) -> usize {
        self.events.iter().map(|(_, bytes)| bytes).sum()
    }

    pub(super) fn add(&mut self, event: ThreadEvent, bytes: usize) {
        if let ThreadEvent::Forgot { run } = event {
            self.forget(run);
        }
        self.events.push((Arc::new(event), bytes));
        if self.events().next_back() == Some(&ThreadEvent::Erased) {
            *self = Self { erased: self.commits(), events: Vec::new() };
        }
    }

    fn forget(&mut self, forgotten: RunId) {
        let is_its = |event: &ThreadEvent| record(event).is_some_and(|(run, _)| run == forgotten);
        for (event, _) in self.events.iter_mut().skip_while(|(event, _)| !is_its(event)) {
            if let ThreadEvent::Left { run, attempt, record: Some(record) } = &**event {
                let record = (*run != forgotten).then(|| record.without_compactions());
                *event = Arc::new(ThreadEvent::Left { run: *run, attempt: *attempt, record });
            }
        }
    }

    /// Whether a turn has been erased since it had this many commits.
    pub fn has_forgotten_since(&self, commits: u64) -> bool {
        let mut later = self.events().skip(commits.saturating_sub(self.erased) as usize);
        later.any(|event| matches!(event, ThreadEvent::Forgot { .. }))
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = &ThreadEvent> {
        self.events.iter().map(|(event, _)| &**event)
    }

    /// The runs that have yet to leave, each with its attempt. The first has the turn.
    pub fn line(&self) -> Vec<(RunId, u32)> {
        let mut line = Vec::new();
        for event in self.events() {
            match *event {
                // A run that is retried before it has left keeps its place.
                ThreadEvent::Joined { run, attempt } => {
                    match line.iter_mut().find(|(it, _)| *it == run) {
                        Some(place) => *place = (run, attempt),
                        None => line.push((run, attempt)),
                    }
                }
                ThreadEvent::Left { run, .. } => line.retain(|(it, _)| *it != run),
                ThreadEvent::Routed { .. } | ThreadEvent::Forgot { .. } | ThreadEvent::Erased => {}
            }
        }
        line
    }

    /// Every run that has been in it, oldest first.
    pub fn runs(&self) -> Vec<RunId> {
        let mut seen = HashSet::new();
        self.events().filter_map(step).map(|(run, _)| run).filter(|run| seen.insert(*run)).collect()
    }

    /// Whether it has this step of a run, or a later one. They may come twice, late or out of order.
    pub fn has(&self, event: &ThreadEvent) -> bool {
        let Some((run, wanted)) = step(event) else { return false };
        self.events().filter_map(step).any(|(it, known)| it == run && known >= wanted)
    }

    /// `None` if the message has not been routed.
    pub fn routed(&self, wanted: RunId) -> Option<&Option<Asker>> {
        self.events().rev().find_map(|event| match event {
            ThreadEvent::Routed { message, to } if *message == wanted => Some(to),
            _ => None,
        })
    }

    /// A turn other than `run`'s that has ended since the thread had this many commits.
    pub fn turn_since(&self, commits: u64, run: RunId) -> Option<RunId> {
        let later = self.events().skip(commits.saturating_sub(self.erased) as usize);
        later.filter_map(record).map(|(it, _)| it).find(|it| *it != run)
    }

    /// The turns that have ended, in order. A run that was retried has only its last.
    pub fn turns(&self) -> Vec<(RunId, &TurnRecord)> {
        let mut seen = HashSet::new();
        let newest_first =
            self.events().rev().filter_map(record).filter(|(run, _)| seen.insert(*run));
        let mut turns = Vec::from_iter(newest_first);
        turns.reverse();
        turns
    }

    /// As of when it had this many commits.
    pub fn memory(&self, commits: u64) -> Memory {
        let (mut memory, mut seen) = (Memory::default(), HashSet::new());
        for (event, bytes) in self.events.iter().take(commits.saturating_sub(self.erased) as usize)
        {
            let Some((run, turn)) = record(event) else { continue };
            if !seen.insert(run) {
                memory.forget(run);
            }
            memory.add(run, turn);
            memory.bytes += bytes;
        }
        memory
    }
}

/// The run, and how far it has come: its attempt, and whether it has left.
fn step(event: &ThreadEvent) -> Option<(RunId, (u32, bool))> {
    match *event {
        ThreadEvent::Joined { run, attempt } => Some((run, (attempt, false))),
        ThreadEvent::Left { run, attempt, .. } => Some((run, (attempt, true))),
        ThreadEvent::Routed { .. } | ThreadEvent::Forgot { .. } | ThreadEvent::Erased => None,
    }
}

fn record(event: &ThreadEvent) -> Option<(RunId, &TurnRecord)> {
    match event {
        ThreadEvent::Left { run, record, .. } => Some((*run, record.as_ref()?)),
        _ => None,
    }
}
