//! A task's cancel and retry of its child. Each withdraws the other, and either may be slow, so both
//! are recorded in the child, and neither is carried out once its parent has withdrawn it.

use convoke_engine::{Decision, Order, Run, RunId};
use convoke_plan::Plan;

use super::child_job::ChildJob;
use crate::base::Error;
use crate::runs::{Purpose, Runs};

pub(super) const NO_LONGER_NEEDED: &str = "the task that started this run no longer needs it";

impl ChildJob {
    /// Only the run that started a child numbers the orders to it.
    fn is_from_parent_of(&self, child: &Run) -> bool {
        child.start.origin.is_some_and(|origin| origin.run == self.task.run)
    }

    fn is_follow_up(&self) -> bool {
        let (input, message) = (&self.input, &self.input["message"]);
        [&input["executionId"], &input["taskId"], &message["taskId"], &message["task_id"]]
            .iter()
            .any(|id| id.as_str().is_some_and(|id| !id.is_empty()))
    }
}

/// Terminates a run, unless it has completed or is a keyed one that another task started.
pub(super) async fn stop_child(runs: &Runs, id: RunId, job: &ChildJob) -> Result<(), Error> {
    order(runs, id, job, |decision| {
        if decision.run().start.origin != job.lineage.origin && !job.is_follow_up() {
            return;
        }
        // A pause that is still on its way must not hold the run if it is reopened.
        if job.is_from_parent_of(decision.run()) {
            decision.note_order(job.call);
        }
        let reason = Some(NO_LONGER_NEEDED);
        // A run that has completed refuses this, which is fine.
        let _ = if job.kills { decision.kill(reason) } else { decision.cancel(reason) };
    })
    .await
}

/// Has a run go on where it stopped, unless it is a keyed one that another run started.
pub(super) async fn retry_child(runs: &Runs, id: RunId, job: &ChildJob) -> Result<(), Error> {
    order(runs, id, job, |decision| {
        if !job.is_from_parent_of(decision.run()) {
            return;
        }
        decision.raise_budget(&job.raise);
        let run = decision.run();
        if !run.status.is_final() && !run.is_undoing() {
            // The cancel never came, and would have ended any pause.
            decision.obey(Order::Resume, job.call);
        } else if run.resumed < Some(job.since) {
            // A child resumed since this call was made has been retried by an earlier delivery.
            // One that cannot be retried is reported as it stands.
            decision.note_order(job.call);
            let _ = decision.retry_for_parent();
        }
    })
    .await
}

async fn order(
    runs: &Runs,
    id: RunId,
    job: &ChildJob,
    give: impl Fn(&mut Decision),
) -> Result<(), Error> {
    // Read the child before the parent, so that an order which overtakes this one is seen in one or
    // the other.
    let last_order = runs.glance(id, |run, _| run.steered).await?;
    let is_wanted = |parent: &Run, _: &Plan| parent.calls.contains_key(&job.call);
    if runs.try_glance(job.task.run, is_wanted).await? != Some(true) {
        return Ok(());
    }
    let give_if_newest = |decision: &mut Decision| {
        if decision.run().steered != last_order {
            return Err(Error::Unavailable(format!("run {id} has had a new order")));
        }
        give(decision);
        Ok(())
    };
    runs.transact(id, Purpose::Command, give_if_newest).await
}
