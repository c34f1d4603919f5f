//! A run's tasks by full reference, which is all that two runs of a workflow have in common.

use std::collections::HashMap;

use convoke_engine::{Run, RunStatus, Task, TaskNo};

pub(super) struct Recording<'a> {
    pub run: &'a Run,
    /// The first attempt of each task, in order. Those that a rerun dropped are left out.
    pub steps: Vec<(String, TaskNo)>,
    /// The first and the last attempt.
    attempts: HashMap<String, (TaskNo, TaskNo)>,
}

impl<'a> Recording<'a> {
    pub fn of(run: &'a Run) -> Self {
        let (mut steps, mut attempts) = (Vec::new(), HashMap::<_, (_, _)>::new());
        for (number, task) in run.tasks.iter().enumerate().filter(|(_, task)| !task.dropped) {
            let reference = run.full_reference(task);
            let (first, last) = attempts.entry(reference.clone()).or_insert((number, number));
            *last = number;
            steps.extend((*first == number).then_some((reference, number)));
        }
        Self { run, steps, attempts }
    }

    pub fn first(&self, reference: &str) -> Option<(TaskNo, &'a Task)> {
        self.attempts.get(reference).map(|&(first, _)| (first, &self.run.tasks[first]))
    }

    pub fn last(&self, reference: &str) -> Option<&'a Task> {
        self.attempts.get(reference).map(|&(_, last)| &self.run.tasks[last])
    }

    /// Whether a person or the clock ended it, which no definition would do again.
    pub fn was_stopped(&self) -> bool {
        let Run { status, culprit, .. } = self.run;
        status.is_final() && *status != RunStatus::Completed && culprit.is_none()
    }
}
