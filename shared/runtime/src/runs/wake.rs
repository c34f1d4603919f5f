//! Timing of wake records, which say when the sweeper should next check each run.
//!
//! A run's record is set before its first commit and then left alone, since a record that is too
//! early does no harm. When it falls due, the sweeper "nudges" the run, which sends overdue effects
//! again. If the run then waits for nothing soon, it "rests": the record moves to its next deadline
//! or is removed, and the run's next commit sets it again.

use convoke_engine::{Millis, ROUND, Run};

/// How long a busy run goes between nudges, besides the wait for the next sweep.
pub const GRACE: Millis = 60_000;
/// A call that is this old may have been lost. A round of polls ends before then.
pub(crate) const OVERDUE: Millis = ROUND + 30_000;
/// Deadlines nearer than this get a timer. A nudge comes before any later one is due.
pub(crate) const HORIZON: Millis = 180_000;
/// How long before its deadline a resting run is woken, so that it can set a timer.
pub(crate) const LEAD: Millis = 120_000;

pub(crate) fn may_rest(run: &Run, now: Millis) -> bool {
    let owes_notice = run.status.is_final() && run.start.parent.is_some() && !run.is_over();
    !run.is_busy() && !owes_notice && run.next_deadline().is_none_or(|at| at > now + HORIZON)
}
