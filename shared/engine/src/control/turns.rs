//! The runs of one thread go one at a time.

use std::sync::Arc;

use crate::decide::Decision;
use crate::log::Event;
use crate::state::{Intent, Memory};

impl Decision<'_> {
    pub(super) fn await_turn(&mut self) {
        let takes_turns = self.run.start.thread.as_ref().is_some_and(|it| it.recalls.is_none());
        if takes_turns && !self.run.awaits_turn() {
            self.emit(Event::TurnAwaited);
        }
    }

    /// The thread, which has this many commits and this memory, has come to the run's `attempt`.
    pub fn begin_turn(&mut self, attempt: u32, commits: u64, memory: &Arc<Memory>) {
        if !self.run.awaits_turn() || self.run.turn.attempt != attempt {
            return;
        }
        let joining = self.run.calls.iter().filter(|(_, call)| call.intent == Intent::UpdateThread);
        for call in Vec::from_iter(joining.map(|(&number, _)| number)) {
            self.emit(Event::Answered(call));
        }
        self.emit(Event::TurnBegan(commits));
        self.recall(memory);
    }

    /// Gives the run what it remembers, unless it has that already.
    pub fn recall(&mut self, memory: &Arc<Memory>) {
        self.run.memory.0.get_or_insert_with(|| Arc::clone(memory));
    }
}
