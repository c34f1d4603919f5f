//! A run's attempts, of which the old ones may not be loaded.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use convoke_calls::{TaskNo, TaskStatus};
use serde::{Deserialize, Serialize};

use crate::state::{Scheduled, Task};

/// It has ended, and leads to no other task.
static BLANK: LazyLock<Task> = LazyLock::new(|| Task {
    status: TaskStatus::Skipped,
    ..Task::new(0, Scheduled::default(), None, 0)
});

/// Asking for a task that is not loaded is a *miss*, and gives a blank. So is going through them all.
/// What was worked out after a miss must be thrown away, and worked out again from the whole run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tasks {
    /// Some of those before `first`.
    earlier: BTreeMap<TaskNo, Task>,
    first: TaskNo,
    /// All from `first` on.
    later: Vec<Task>,
    #[serde(skip)]
    miss: Miss,
}

#[derive(Debug, Default)]
struct Miss(AtomicBool);

impl Clone for Miss {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

impl PartialEq for Miss {
    fn eq(&self, other: &Self) -> bool {
        self.0.load(Relaxed) == other.0.load(Relaxed)
    }
}

impl Tasks {
    pub(crate) fn some_of(count: usize, loaded: BTreeMap<TaskNo, Task>) -> Self {
        Self { earlier: loaded, first: count, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.first + self.later.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, number: TaskNo) -> Option<&Task> {
        (number < self.len()).then(|| &self[number])
    }

    pub(crate) fn push(&mut self, task: Task) {
        self.later.push(task);
    }

    pub fn is_whole(&self) -> bool {
        self.first == 0
    }

    pub fn has_missed(&self) -> bool {
        self.miss.0.load(Relaxed)
    }

    pub(crate) fn set_missed(&self, has_missed: bool) {
        self.miss.0.store(has_missed, Relaxed);
    }

    /// It never misses.
    pub(crate) fn if_loaded(&self, number: TaskNo) -> Option<&Task> {
        match number.checked_sub(self.first) {
            Some(place) => self.later.get(place),
            None => self.earlier.get(&number),
        }
    }

    /// It never misses.
    pub fn loaded(&self) -> impl Iterator<Item = (TaskNo, &Task)> {
        self.earlier
            .iter()
            .map(|(&number, task)| (number, task))
            .chain((self.first..).zip(&self.later))
    }

    fn need_all(&self) {
        if !self.is_whole() {
            self.set_missed(true);
        }
    }
}

impl Index<TaskNo> for Tasks {
    type Output = Task;

    fn index(&self, number: TaskNo) -> &Task {
        match number.checked_sub(self.first) {
            Some(place) => &self.later[place],
            None => self.earlier.get(&number).unwrap_or_else(|| {
                self.set_missed(true);
                &BLANK
            }),
        }
    }
}

impl IndexMut<TaskNo> for Tasks {
    fn index_mut(&mut self, number: TaskNo) -> &mut Task {
        match number.checked_sub(self.first) {
            Some(place) => &mut self.later[place],
            None => self.earlier.entry(number).or_insert_with(|| {
                self.miss.0.store(true, Relaxed);
                BLANK.clone()
            }),
        }
    }
}

impl Deref for Tasks {
    type Target = [Task];

    fn deref(&self) -> &[Task] {
        self.need_all();
        &self.later
    }
}

impl DerefMut for Tasks {
    fn deref_mut(&mut self) -> &mut [Task] {
        self.need_all();
        &mut self.later
    }
}
