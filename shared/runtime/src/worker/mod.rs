//! The worker's handler: make one call of one run, and report what came of it.

mod child_job;
mod child_orders;
mod children;
mod claimed;
mod conversations;
mod gate;
mod job;
mod local;
mod local_agent;
mod mcp;
mod notices;
mod outside;
mod performer;
mod presence;
mod push;
mod report;
mod room;
mod rounds;
mod sender;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use convoke_engine::{CallNo, Intent, Millis, Outcome, Run, RunId};
use convoke_plan::Plan;

pub(crate) use self::claimed::ClaimedCalls;
use self::gate::Entrant;
use self::job::{Job, Repeatable};
pub(crate) use self::local::LocalCalls;
pub(crate) use self::mcp::McpCalls;
pub(crate) use self::notices::Notifier;
pub(crate) use self::outside::Outside;
pub(crate) use self::performer::Performer;
pub(crate) use self::presence::Presence;
pub(crate) use self::push::Pusher;
use self::report::Done;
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
        // All but the call itself is boxed, here and below, so that thousands in flight stay small.
        let Some(assignment) = Box::pin(self.take_up(dispatch, time_left)).await? else {
            return Ok(Vec::new());
        };
        let Assignment { job, since, child, is_contended } = assignment;
        // Only a claimed call would be paid for again if the process cut it off.
        let (done, _in_flight) = match job {
            Job::Claimed(call) => match self.runs.drain().admit() {
                Some(admitted) => (self.claimed.make(dispatch, call).await?, Some(admitted)),
                None => (None, None),
            },
            Job::Repeatable(job) => {
                (Box::pin(self.do_job(dispatch, job, since, child)).await?, None)
            }
        };
        match done {
            Some(done) => Box::pin(self.reporter.report(dispatch.run, done, is_contended)).await,
            None => Ok(Vec::new()),
        }
    }

    /// `None` if the call has been answered or given up, or may not begin now.
    async fn take_up(
        &self,
        dispatch: Dispatch,
        time_left: Duration,
    ) -> Result<Option<Assignment>, Error> {
        let look = |run: &Run, plan: &Plan| {
            let payer = |task| self.budgets.payer(run, task, dispatch.call);
            let assignment = Assignment {
                job: Job::of(run, plan, dispatch.call, time_left.saturating_sub(MARGIN), payer)?,
                since: run.calls.get(&dispatch.call)?.since,
                child: awaited_child(run, dispatch.call),
                is_contended: self.runs.is_contended(run),
            };
            Some((assignment, Entrant::of(run, dispatch.call)))
        };
        Ok(match self.runs.find_unfrozen(dispatch.run, look).await?.flatten() {
            Some((assignment, Some(entrant))) => {
                gate::admits(&self.runs, &self.rounds, dispatch, entrant)
                    .await?
                    .then_some(assignment)
            }
            found => found.map(|(assignment, _)| assignment),
        })
    }

    async fn do_job(
        &self,
        dispatch: Dispatch,
        job: Box<Repeatable>,
        since: Millis,
        child: Option<RunId>,
    ) -> Result<Option<Done>, Error> {
        let outcome = match *job {
            Repeatable::EndMcpSession(call, used) => {
                Box::pin(self.mcp.end(call, &used)).await?;
                Some(Outcome::Unchanged)
            }
            Repeatable::Admit(permit) => {
                Box::pin(self.rounds.admit(dispatch, since, permit)).await?
            }
            Repeatable::Poll(poll) => Box::pin(self.rounds.watch(dispatch, since, poll)).await?,
            Repeatable::Await(work) => {
                Box::pin(self.rounds.await_result(dispatch, since, work)).await?
            }
            Repeatable::Cancel(work) => Box::pin(self.rounds.cancel_remote(dispatch, work)).await?,
            Repeatable::Once(work) => Some(Box::pin(self.performer.carry_out(work)).await?),
        };
        let Some(mut outcome) = outcome else { return Ok(None) };
        if let Some(child) = child {
            Box::pin(self.runs.note_doubt(child, &mut outcome)).await?;
        }
        let result = Arc::new(CallResult { call: dispatch.call, outcome, spent: None });
        Ok(Some(Done { result, lease: None }))
    }
}

struct Assignment {
    job: Job,
    /// When the run asked for the call.
    since: Millis,
    child: Option<RunId>,
    is_contended: bool,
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
