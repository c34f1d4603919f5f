//! No call begins under a run that waits for it and was paused, cancelled or killed.
//!
//! An order reaches a wide tree one child at a time, so each call asks the runs above it first. A call
//! that may not begin stays in its run's log: a resume sends it again, and a cancel gives it up.

use convoke_engine::{CallNo, Decision, Millis, Run, RunId, RunStatus, Stance, Tie};

use super::rounds::Rounds;
use crate::base::Error;
use crate::ports::Dispatch;
use crate::runs::{Purpose, Runs};

const CANCEL_ARRIVES: Millis = 1000;

/// What the gate needs to know of a call's own run.
pub(super) struct Entrant {
    is_paused: bool,
    is_held_back: bool,
    tie: Option<Tie>,
}

impl Entrant {
    /// `None` for a call that always goes on.
    pub fn of(run: &Run, call: CallNo) -> Option<Self> {
        let task = Some(&run.tasks[run.task_to_gate(call)?]).filter(|task| !task.is_in_undo)?;
        let is_held_back = task.is_held_back();
        Some(Self { is_paused: run.status == RunStatus::Paused, is_held_back, tie: run.tie() })
    }
}

/// Whether the call may begin now.
pub(super) async fn admits(
    runs: &Runs,
    rounds: &Rounds,
    dispatch: Dispatch,
    entrant: Entrant,
) -> Result<bool, Error> {
    let stance = match &entrant.tie {
        _ if entrant.is_paused => Stance::Paused,
        Some(tie) => Box::pin(settled_stance(runs, tie)).await?,
        None => Stance::Detached,
    };
    let is_held_back = match stance {
        // Once the cancel has come, a worker must still tell the run that nothing was sent.
        Stance::Cancelling => {
            return rounds.send_again(dispatch, CANCEL_ARRIVES).await.map(|()| false);
        }
        Stance::Paused => true,
        Stance::Detached | Stance::Waiting | Stance::Done => false,
    };
    if is_held_back != entrant.is_held_back {
        return Ok(
            Box::pin(note(runs, dispatch.run, dispatch.call, is_held_back)).await? && !is_held_back
        );
    }
    Ok(!is_held_back)
}

/// False if the run is no longer this deployment's.
async fn note(runs: &Runs, run: RunId, call: CallNo, is_held_back: bool) -> Result<bool, Error> {
    let note = |decision: &mut Decision| {
        decision.note_held_back(call, is_held_back);
        Ok(true)
    };
    match runs.transact(run, Purpose::Delivery, note).await {
        Err(Error::NotFound(_) | Error::Frozen(_)) => Ok(false),
        other => other,
    }
}

/// A cancel moves down while the runs are read upwards, so the two can pass each other. Wherever
/// one has arrived, the runs below it are read again.
async fn settled_stance(runs: &Runs, tie: &Tie) -> Result<Stance, Error> {
    let mut lowest = usize::MAX;
    loop {
        match first_stance(runs, tie).await? {
            (Stance::Done, level @ 1..) if level < lowest => lowest = level,
            (stance, _) => return Ok(stance),
        }
    }
}

/// That of the nearest run above that does not simply wait, and how many runs lie between.
async fn first_stance(runs: &Runs, tie: &Tie) -> Result<(Stance, usize), Error> {
    let look =
        async |tie: &Tie| runs.try_glance(tie.parent, |run, _| (run.stance(tie), run.tie())).await;
    let (mut found, mut level) = (look(tie).await?, 0);
    while let Some((Stance::Waiting, Some(above))) = &found {
        (found, level) = (look(above).await?, level + 1);
    }
    Ok((found.map_or(Stance::Detached, |(stance, _)| stance), level))
}
