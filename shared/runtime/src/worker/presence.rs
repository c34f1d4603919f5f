//! Whether the queue of a task that nobody takes has a worker, who must then be busy.

use std::sync::Arc;

use convoke_engine::{Millis, Namespace, Outcome, Run, TaskStatus};
use convoke_plan::Plan;

use crate::base::{Clock, Error};
use crate::runs::Runs;
use crate::stores::Offers;

/// A worker that has just ended a task is about to take the next.
const BETWEEN_TASKS: Millis = 30_000;

pub(crate) struct Presence {
    runs: Runs,
    offers: Arc<Offers>,
    clock: Clock,
}

impl Presence {
    pub fn new(runs: Runs, offers: Arc<Offers>, clock: Clock) -> Self {
        Self { runs, offers, clock }
    }

    pub(super) async fn find_worker(
        &self,
        namespace: &Namespace,
        queues: &[String],
    ) -> Result<Outcome, Error> {
        for queue in queues {
            let Some(id) = self.offers.last_taken(queue).await? else { continue };
            let is_at_work = |run: &Run, _: &Plan| {
                run.tasks.get(id.task).is_some_and(|task| {
                    task.status == TaskStatus::InProgress
                        || self.clock.now() < task.updated + BETWEEN_TASKS
                })
            };
            if self.runs.within(namespace).try_glance(id.run, is_at_work).await? == Some(true) {
                return Ok(Outcome::Completed(true.into()));
            }
        }
        Ok(Outcome::Completed(false.into()))
    }
}
