//! The fold of `Event::Rewound`: drops the later tasks, and reopens what depended on them.

use convoke_calls::TaskNo;
use convoke_plan::Form;

use super::upgrade;
use crate::state::{Json, Run};

impl Run {
    pub(crate) fn rewind(&mut self, from: TaskNo, by_name: bool) {
        let target_frame = self.tasks.get(from).and_then(|task| task.spec.frame);
        for task in self.tasks.iter_mut().skip(from).filter(|task| !task.dropped) {
            task.dropped = true;
            // A rerun asks for a fresh answer, even under a fixed idempotency key.
            if let Some(delegation) = task.delegation.as_ref().filter(|d| d.key.is_some()) {
                let floor = self.generations.entry(task.spec.reference.clone()).or_default();
                *floor = (*floor).max(delegation.generation + 1);
            }
        }
        self.kept.clear();
        self.index.latest.clear();
        let kept: Vec<TaskNo> = (0..from).filter(|&number| !self.tasks[number].dropped).collect();
        let is_later = |among: Option<usize>| among.is_some_and(|among| among > from);
        for &number in &kept {
            let task = &mut self.tasks[number];
            self.index.latest.insert(task.spec.reference.clone(), number);
            let follows_others = task.passes.is_some()
                || task.kind().form() == Form::Joining
                || by_name && upgrade::is_reopened_by_name(task);
            if follows_others && is_later(task.task_count_at_end) {
                self.reopen_task(number);
            } else if task
                .task_count_at_passing
                .is_some_and(|among| among > from || task.retried && among == from)
            {
                (task.task_count_at_passing, task.retried) = (None, false);
            }
        }
        // Each loop goes back to the last pass that still has a task, or to the target's.
        let frames =
            kept.iter().filter_map(|&number| Some((self.tasks[number].spec.frame?, Some(number))));
        let mut passes = std::collections::BTreeMap::<TaskNo, (usize, Vec<TaskNo>)>::new();
        for (frame, member) in frames.chain(target_frame.map(|frame| (frame, None))) {
            let (pass, members) = passes.entry(frame.owner).or_default();
            if std::mem::replace(pass, frame.pass) != frame.pass {
                members.clear();
            }
            members.extend(member);
        }
        for number in kept {
            if self.tasks[number].is_open() && self.tasks[number].passes.is_some() {
                let (pass, members) = passes.remove(&number).unwrap_or_default();
                self.return_to_pass(number, pass, members);
            }
        }
        (0..self.tasks.len()).for_each(|number| self.reindex(number));
    }

    fn return_to_pass(&mut self, owner: TaskNo, pass: usize, members: Vec<TaskNo>) {
        let unpassed = members.iter().filter(|&&member| !self.tasks[member].is_passed()).count();
        let task = &mut self.tasks[owner];
        if let Some(output) = Json::make_mut(&mut task.output).as_object_mut() {
            output.retain(|key, _| key.parse().map_or(true, |recorded: usize| recorded < pass));
        }
        task.enter_pass(pass);
        let passes = task.passes.get_or_insert_default();
        (passes.members, passes.unpassed) = (members, unpassed);
        passes.forgotten = passes.forgotten.min(pass.saturating_sub(1));
    }
}
