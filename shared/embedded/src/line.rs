//! Work that waits for one of a limited number of slots. Runs take turns, so that a wide one holds up no other.

use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};

use convoke_runtime::RunId;

pub(crate) struct Line<T> {
    /// Each run that has work waiting is here once, with its next item.
    turns: VecDeque<(RunId, T)>,
    later: HashMap<RunId, VecDeque<T>>,
    pub free_slots: usize,
}

impl<T> Line<T> {
    pub fn new(free_slots: usize) -> Self {
        Self { turns: VecDeque::new(), later: HashMap::new(), free_slots }
    }

    pub fn push(&mut self, run: RunId, item: T) {
        match self.later.entry(run) {
            Entry::Occupied(mut later) => later.get_mut().push_back(item),
            Entry::Vacant(slot) => {
                slot.insert(VecDeque::new());
                self.turns.push_back((run, item));
            }
        }
    }

    pub fn start_next(&mut self) -> Option<T> {
        let free_slots = self.free_slots.checked_sub(1)?;
        let (run, item) = self.turns.pop_front()?;
        self.free_slots = free_slots;
        match self.later.get_mut(&run).and_then(VecDeque::pop_front) {
            Some(next) => self.turns.push_back((run, next)),
            None => drop(self.later.remove(&run)),
        }
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_take_turns_and_each_keeps_its_order() {
        let mut line = Line::new(4);
        for item in ["a1", "a2", "a3", "a4", "b1"] {
            line.push(RunId::derive(&[&item[..1]]), item);
        }
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(|| line.start_next())),
            ["a1", "b1", "a2", "a3"]
        );
    }
}
