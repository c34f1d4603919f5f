//! The fold of `Event::Rewound`: drops the later tasks, and reopens what depended on them.

use convoke_calls::{TaskNo, TaskStatus};
use convoke_plan::Form;

use super::upgrade;
use crate::state::{Json, Run};

impl Run {
    pub(crate) fn rewind(&mut self, from: TaskNo, by_name: bool) {
        if !self.tasks.is_whole() {
            return self.tasks.set_missed(true);
        }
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
        self.undos.drop_from(from);
        self.index.latest.clear();
        let kept: Vec<TaskNo> = (0..from).filter(|&number| !self.tasks[number].dropped).collect();
        let is_later = |among: Option<usize>| among.is_some_and(|among| among > from);
        let around = Vec::from_iter(self.frames_from(target_frame).map(|(owner, _)| owner));
        let mut cut_short = Vec::new();
        for &number in &kept {
            let owners = self.frames_from(self.tasks[number].spec.frame).map(|(owner, _)| owner);
            let is_other_lane =
                |it: TaskNo| self.tasks[it].kind().is_lane() && !around.contains(&it);
            let is_beside = owners.chain([number]).any(is_other_lane);
            let task = &mut self.tasks[number];
            self.index
                .latest
                .entry(task.item)
                .or_default()
                .insert(task.spec.reference.clone(), number);
            let follows_others = task.passes.is_some()
                || task.kind().form() == Form::Joining
                || by_name && upgrade::is_reopened_by_name(task);
            if follows_others && is_later(task.task_count_at_end) {
                cut_short.push(number);
                if is_beside {
                    // Its fan-out has it go on when there is room.
                    (task.status, task.cause) = (TaskStatus::Canceled, None);
                    (task.task_count_at_end, task.task_count_at_passing) = (Some(from), Some(from));
                    self.undos.remove(task.first_attempt, false);
                } else {
                    self.reopen_task(number);
                }
            } else if task
                .task_count_at_passing
                .is_some_and(|among| among > from || task.retried && among == from)
            {
                (task.task_count_at_passing, task.retried) = (None, false);
            }
        }
        // Each loop goes back to the last pass that still has a task, or to the target's.
        let members = kept.iter().filter(|&&number| self.tasks[number].spec.holder().is_some());
        let frames =
            members.filter_map(|&number| Some((self.tasks[number].spec.frame?, Some(number))));
        let mut passes = std::collections::BTreeMap::<TaskNo, (usize, Vec<TaskNo>)>::new();
        for (frame, member) in frames.chain(target_frame.map(|frame| (frame, None))) {
            let (pass, members) = passes.entry(frame.owner).or_default();
            if self.tasks[frame.owner].kind().is_fan_out() {
                *pass = frame.pass.max(*pass);
            } else if std::mem::replace(pass, frame.pass) != frame.pass {
                members.clear();
            }
            members.extend(member);
        }
        for number in kept {
            let goes_back =
                self.tasks[number].is_open() || cut_short.binary_search(&number).is_ok();
            if goes_back && self.tasks[number].passes.is_some() {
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
        self.count_lanes(owner);
    }
}
