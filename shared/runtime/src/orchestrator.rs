//! The orchestrator's handler: all of a run's messages in a batch go into one decision.

use convoke_engine::{Decision, RunId};
use futures_util::future::try_join_all;

use crate::base::Error;
use crate::ports::Signal;
use crate::runs::{Purpose, Runs};

pub struct Orchestrator {
    runs: Runs,
}

impl Orchestrator {
    pub fn new(runs: Runs) -> Self {
        Self { runs }
    }

    /// After an error, deliver the signals again with `Signal::Resend` added.
    pub async fn orchestrate(&self, run: RunId, mut signals: Vec<Signal>) -> Result<(), Error> {
        for signal in &mut signals {
            if let Signal::ChildEnded { child, outcome, .. } = signal {
                self.runs.note_doubt(*child, outcome).await?;
            }
        }
        let (is_nudge, resends) =
            (signals.contains(&Signal::Nudge), signals.contains(&Signal::Resend));
        let purpose = match (is_nudge, resends) {
            (true, _) => Purpose::Nudge { resends },
            (false, true) => Purpose::Resend,
            (false, false) => Purpose::Delivery,
        };
        let deliver_all = |decision: &mut Decision| {
            signals.iter().for_each(|signal| deliver(decision, signal));
            Ok(())
        };
        match self.runs.transact(run, purpose, deliver_all).await {
            Err(Error::NotFound(_)) if is_nudge => self.runs.forget_absent(run).await?,
            Err(Error::NotFound(_)) => {}
            // Returning early keeps a child's wake record, so its notice comes again after a thaw.
            Err(Error::Frozen(_)) if is_nudge => return self.runs.forget_frozen(run).await,
            Err(Error::Frozen(_)) => return Ok(()),
            other => other?,
        }
        let settled = signals.iter().filter_map(|signal| match signal {
            Signal::ChildEnded { child, settles: Some(seq), .. } => {
                Some(self.runs.forget_ended(*child, *seq))
            }
            _ => None,
        });
        try_join_all(settled).await?;
        Ok(())
    }
}

fn deliver(decision: &mut Decision, signal: &Signal) {
    match signal {
        Signal::Resend | Signal::Nudge | Signal::Continue => {}
        Signal::Timer { at } => decision.timer_fired(*at),
        Signal::Outcome { call, outcome, spent } => {
            decision.outcome_at_cost(*call, outcome.clone(), *spent)
        }
        Signal::Hint { task } => decision.hint(*task),
        Signal::ChildEnded { task, child, outcome, .. } => {
            decision.child_ended(*task, *child, outcome.clone())
        }
    }
}
