//! A flow's task that a worker has taken. Nothing can cut that work off, so the worker's report is
//! waited for, even after a cancel or an outage.

use convoke_calls::{Millis, TaskNo, TaskStatus};

use crate::decide::Decision;
use crate::log::Event;
use crate::state::{Hold, Run, Task, least};

/// Conductor's SDKs wait up to 30 s before they send a result again.
const AFTER_OUTAGE: Millis = 35_000;

impl Task {
    /// When it would have timed out, had it not been cancelled.
    pub(super) fn report_deadline(&self) -> Option<Millis> {
        let timeouts = &self.spec.timeouts;
        let attempt = self.started.zip(timeouts.attempt).map(|(at, span)| at.saturating_add(span));
        let silence = timeouts.response.map(|span| self.updated.saturating_add(span));
        least(attempt, silence)
    }
}

impl Run {
    /// Why an open task is held up by a worker, or by the lack of one.
    pub fn stall_of(&self, task: &Task) -> Option<String> {
        if !matches!(task.hold, Hold::EarlierCall(_)) {
            return task.lacks_worker().then(|| task.why().to_owned());
        }
        let mut attempts =
            std::iter::successors(task.spec.retry_of, |&it| self.tasks[it].spec.retry_of);
        let is_owed = |it: &Task| it.awaits_report && it.status == TaskStatus::Canceled;
        let id = self.task_id(attempts.find(|&it| is_owed(&self.tasks[it]))?);
        Some(format!(
            "a worker still has the cancelled attempt, whose result will be used: if that worker \
             is gone, report the task {id} as FAILED"
        ))
    }
}

impl Decision<'_> {
    /// The task's time is up. False unless its worker may be trying to report to a server that has
    /// only just come back.
    pub(super) fn extend_after_outage(&mut self, number: TaskNo) -> bool {
        let (task, since) = (self.task(number), self.cx.serving_since);
        let until = since + AFTER_OUTAGE;
        let is_owed = task.awaits_report && task.started < Some(since) && self.cx.now < until;
        if is_owed {
            self.emit(Event::Extended(number, until));
        }
        is_owed
    }
}
