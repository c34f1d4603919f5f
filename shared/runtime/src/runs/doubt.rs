//! A child can end while a call that must not be repeated is in flight further down. Its own log does
//! not show that, and its parent might start it afresh.

use std::collections::HashSet;

use convoke_engine::{Cause, Failure, Outcome, Run, RunId};
use convoke_plan::Plan;

use super::Runs;
use crate::base::Error;

impl Runs {
    /// Makes a failure of `child` one in doubt, if a run that it left unfinished holds a doubt.
    pub(crate) async fn note_doubt(
        &self,
        child: RunId,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        // A spent budget is followed by no fresh start: a raise resumes the same runs.
        let Outcome::Failed(failure @ Failure { spent_budget: None, .. }) = outcome else {
            return Ok(());
        };
        if failure.cause != Some(Cause::InDoubt)
            && let Some(run) = self.find_doubt(child).await?
        {
            let why = format!("a call of run {run} may have taken effect: {}", failure.reason);
            let (output, confirmed) = (failure.output.take(), failure.confirmed);
            *failure = Failure { output, confirmed, ..Cause::InDoubt.failure(&why) };
        }
        Ok(())
    }

    async fn find_doubt(&self, root: RunId) -> Result<Option<RunId>, Error> {
        let look = |run: &Run, plan: &Plan| {
            (run.holds_doubt(plan), Vec::from_iter(run.unfinished_children()))
        };
        let (mut pending, mut seen) = (vec![root], HashSet::from([root]));
        while let Some(id) = pending.pop() {
            let (holds_doubt, children) = self.find(id, look).await?.unwrap_or_default();
            if holds_doubt {
                return Ok(Some(id));
            }
            pending.extend(children.into_iter().filter(|&child| seen.insert(child)));
        }
        Ok(None)
    }
}
