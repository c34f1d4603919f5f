//! Has the tasks that ended badly go on, when their run is retried or rerun.

use convoke_calls::TaskNo;
use convoke_plan::{Form, TaskKind};

use crate::decide::Decision;
use crate::log::Event;
use crate::state::Run;

impl Run {
    /// Whether it is, or is within, a lane that has ended.
    pub(super) fn is_in_closed_lane(&self, task: TaskNo) -> bool {
        let task = &self.tasks[task];
        let around = self.frames(task).map(|(owner, _)| owner);
        around.chain([task]).any(|it| it.kind().is_lane() && !it.is_open())
    }
}

impl Decision<'_> {
    pub(super) fn failed_tasks(&self) -> Vec<TaskNo> {
        self.run.failures().filter(|&task| self.run.is_current(task)).collect()
    }

    /// With `into_children`, a child run goes on where it stopped. Lanes are left to their fan-out,
    /// which keeps to its `concurrency`.
    pub(super) fn revive_failed_tasks(&mut self, into_children: bool) {
        for task in self.failed_tasks() {
            if !self.run.is_in_closed_lane(task) {
                self.revive(task, into_children);
            }
        }
    }

    pub(crate) fn revive_lane(&mut self, lane: TaskNo) {
        let mut pending = vec![lane];
        while let Some(task) = pending.pop() {
            let passes =
                self.task(task).passes.as_ref().filter(|_| !self.task(task).kind().is_fan_out());
            let members = passes.into_iter().flat_map(|passes| passes.members.iter().rev());
            pending.extend(members.filter(|&&member| self.task(member).stands_failed()));
            self.revive(task, true);
        }
    }

    fn revive(&mut self, number: TaskNo, into_children: bool) {
        let task = self.task(number);
        if into_children && task.kind() == TaskKind::SubWorkflow && task.may_have_own_run() {
            self.reopen_delegation(number, true);
        }
        let task = self.task(number);
        if task.is_open() {
            return;
        }
        if task.kind().form() == Form::Joining || task.passes.is_some() || task.kind().is_lane() {
            self.emit(Event::Reopened(number));
        } else if let Some(node) = self.node(number) {
            self.retry_task(number, &node, 0);
        }
    }
}
