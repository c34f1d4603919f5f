//! A tool call that no worker takes. It soon says so, and it is given up if its queue has no worker at
//! all. Workers that are only busy are waited for.

use convoke_calls::{Cause, Failure, Millis, Outcome, TaskNo, TaskStatus};
use convoke_plan::TaskKind;

use crate::decide::Decision;
use crate::log::Event;
use crate::state::{Hold, Intent, Task};

const NOTICED_AFTER: Millis = 5_000;
/// The least time between two searches for a worker. It grows with the wait.
const BETWEEN_SEARCHES: Millis = 55_000;

impl Task {
    fn is_unpolled_tool_call(&self) -> bool {
        let is_offered =
            self.has_called && self.started.is_none() && matches!(self.hold, Hold::Call(_));
        self.is_open() && self.kind() == TaskKind::Simple && self.is_tool_call() && is_offered
    }

    /// Whether its reason says that no worker has taken it.
    pub fn lacks_worker(&self) -> bool {
        self.unpolled_at.is_some() && self.is_unpolled_tool_call()
    }

    /// `due` is when it was offered. One with a timeout of its own waits for that.
    pub(super) fn next_look_for_worker(&self, due: Millis) -> Option<Millis> {
        let next = match self.unpolled_at {
            None => due + NOTICED_AFTER,
            Some(_) if self.spec.timeouts.poll.is_some() => return None,
            Some(at) => at.max(due) + BETWEEN_SEARCHES.max(at.saturating_sub(due) / 2),
        };
        self.is_unpolled_tool_call().then_some(next)
    }

    pub(super) fn was_given_up_unpolled(&self) -> bool {
        let is_final_timeout = self.status == TaskStatus::FailedWithTerminalError
            && self.cause == Some(Cause::TimedOut);
        is_final_timeout && self.unpolled_at.is_some() && self.poll_count == 0
    }
}

impl Decision<'_> {
    pub(super) fn look_for_worker(&mut self, task: TaskNo) {
        // After an outage, workers need time to come back.
        let is_late = self.task(task).deadline.is_some_and(|at| at + BETWEEN_SEARCHES < self.now());
        // Under a rate limit, workers that poll may get nothing for long.
        if self.task(task).lacks_worker()
            && !is_late
            && self.node(task).is_some_and(|it| it.policy.rate.is_none())
        {
            self.emit(Event::Called(None, Intent::FindWorker { task }));
        }
        let queue = &self.task(task).spec.name;
        let why =
            format!("no worker has taken this call: check that one polls the queue \"{queue}\"");
        self.emit(Event::Unpolled(task, why));
    }

    pub(super) fn take_search_for_worker(&mut self, task: TaskNo, outcome: &Outcome) {
        if *outcome == Outcome::Completed(false.into()) && self.task(task).lacks_worker() {
            let queue = &self.task(task).spec.name;
            let why =
                format!("no worker polls the queue \"{queue}\": start one, and retry the run");
            self.fail(task, Failure { cause: Some(Cause::TimedOut), ..Failure::terminal(why) });
        }
    }
}
