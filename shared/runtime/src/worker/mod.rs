//! The worker's handler: make one call of one run, and report what came of it.

mod child_job;
mod child_orders;
mod children;
mod claimed;
mod gate;
mod job;
mod local;
mod local_agent;
mod mcp;
mod notices;
mod outside;
mod performer;
mod push;
mod report;
mod room;
mod rounds;
mod sender;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{CallNo, Intent, Outcome, Run, RunId};
use convoke_plan::Plan;

pub(crate) use self::claimed::ClaimedCalls;
use self::gate::Entrant;
use self::job::Job;
pub(crate) use self::local::LocalCalls;
pub(crate) use self::mcp::McpCalls;
pub(crate) use self::notices::Notifier;
pub(crate) use self::outside::Outside;
pub(crate) use self::performer::Performer;
pub(crate) use self::push::Pusher;
pub(crate) use self::report::Reporter;
pub(crate) use self::room::Room;
pub(crate) use self::rounds::Rounds;
pub(crate) use self::sender::Sender;
use crate::base::Error;
use crate::limits::Budgets;
use crate::ports::Dispatch;
use crate::runs::{CallResult, Runs};

/// Kept back from an invocation's time, for recording and reporting.
const MARGIN: Duration = Duration::from_secs(10);

pub struct Worker {
    runs: Runs,
    budgets: Budgets,
    performer: Arc<Performer>,
    claimed: Arc<ClaimedCalls>,
    mcp: Arc<McpCalls>,
    rounds: Arc<Rounds>,
    reporter: Reporter,
}

impl Worker {
    pub(crate) fn new(
        runs: Runs,
        budgets: Budgets,
        performer: Arc<Performer>,
        claimed: Arc<ClaimedCalls>,
        mcp: Arc<McpCalls>,
        rounds: Arc<Rounds>,
        reporter: Reporter,
    ) -> Self {
        Self { runs, budgets, performer, claimed, mcp, rounds, reporter }
    }

    /// Gives the calls that follow from this one, for the caller to execute or to send. After an
    /// error, deliver the dispatch again.
    pub async fn execute(
        &self,
        dispatch: Dispatch,
        time_left: Duration,
    ) -> Result<Vec<Dispatch>, Error> {
        let time_left = time_left.saturating_sub(MARGIN);
        let look = |run: &Run, plan: &Plan| {
            let job = Job::of(run, plan, dispatch.call, time_left)?;
            let since = run.calls.get(&dispatch.call)?.since;
            let payer = if let Job::Claimed { task, .. } = job {
                self.budgets.payer(run, task, dispatch.call)
            } else {
                None
            };
            let child =
                awaited_child(run, dispatch.call).filter(|_| !matches!(job, Job::Claimed { .. }));
            let entrant = Entrant::of(run, dispatch.call);
            Some((job, since, payer, child, self.runs.is_contended(run), entrant))
        };
        // A call that is no longer wanted has been answered, or given up.
        let found = Box::pin(self.runs.find_unfrozen(dispatch.run, look)).await?.flatten();
        let Some((job, since, payer, child, is_contended, entrant)) = found else {
            return Ok(Vec::new());
        };
        if let Some(entrant) = entrant
            && !Box::pin(gate::admits(&self.runs, dispatch, entrant)).await?
        {
            return Ok(Vec::new());
        }
        // Only a claimed call would be paid for again if the process cut it off.
        let _in_flight = match (&job, self.runs.drain().admit()) {
            (Job::Claimed { .. }, None) => return Ok(Vec::new()),
            (job, admitted) => admitted.filter(|_| matches!(job, Job::Claimed { .. })),
        };
        let unclaimed = |outcome| (CallResult { call: dispatch.call, outcome, spent: None }, None);
        // Boxed, so that each of a wide fork's outside calls stays small.
        let done = match job {
            Job::Claimed { call, mcp, .. } => self.claimed.make(dispatch, call, mcp, payer).await?,
            Job::EndMcpSession(call, used) => {
                Box::pin(self.mcp.end(call, &used)).await?;
                Some(unclaimed(Outcome::Unchanged))
            }
            Job::Admit(permit) => {
                Box::pin(self.rounds.admit(dispatch, since, permit)).await?.map(unclaimed)
            }
            Job::Poll(poll) => {
                Box::pin(self.rounds.watch(dispatch, since, poll)).await?.map(unclaimed)
            }
            Job::Cancel(work) => {
                Box::pin(self.rounds.cancel_remote(dispatch, work)).await?.map(unclaimed)
            }
            Job::Once(work) => Some(unclaimed(Box::pin(self.performer.carry_out(work)).await?)),
        };
        let Some((mut result, lease)) = done else { return Ok(Vec::new()) };
        if let Some(child) = child {
            Box::pin(self.runs.note_doubt(child, &mut result.outcome)).await?;
        }
        Box::pin(self.reporter.report(dispatch.run, Arc::new(result), lease, is_contended)).await
    }
}

/// The run of this deployment whose result the call may bring to an open task.
fn awaited_child(run: &Run, call: CallNo) -> Option<RunId> {
    let call = run.calls.get(&call)?;
    let task = Some(&run.tasks[call.task?]).filter(|task| task.is_open())?;
    let follows = matches!(
        call.intent,
        Intent::Send | Intent::Poll { .. } | Intent::Cancel | Intent::RetryChild
    );
    run.possible_child(task).filter(|_| follows)
}
